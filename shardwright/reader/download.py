"""Runs of neighbouring records from an object store, with their CRCs checked."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from shardwright import storage
from shardwright.format import tfrecord
from shardwright.reader.records import UNREADABLE, Records

_REQUESTS = 16  # reads in flight at a time


class Downloader:
    """With `keep_offsets`, a shard's offsets are fetched whole when first needed, which makes a run one request."""

    def __init__(self, records: Records, keep_offsets: bool) -> None:
        self._records, self._keep_offsets = records, keep_offsets
        self._kept: dict[int, NDArray[np.int64]] = {}
        if not isinstance(records.offsets, list):
            ends = np.cumsum([count + 1 for count in records.counts])
            self._kept = dict(enumerate(np.split(records.offsets, ends[:-1])))

    def download(
        self, shards: NDArray[np.int64], firsts: NDArray[np.int64], counts: NDArray[np.int64]
    ) -> tuple[NDArray[np.object_], bytes]:
        """The runs' records, or else a message: an exception would reach the user wrapped in a traceback."""
        with ThreadPoolExecutor(_REQUESTS) as pool:
            try:
                if self._keep_offsets:
                    list(pool.map(self._keep, {shard for shard in shards.tolist() if shard not in self._kept}))
                found = pool.map(self._run, shards.tolist(), firsts.tolist(), counts.tolist())
                return np.array([content for run in found for content in run], object), b""
            except OSError as error:
                pool.shutdown(cancel_futures=True)
                return np.array([b""], object), str(error).encode()

    def _keep(self, shard: int) -> None:
        self._kept[shard] = self._offsets(shard, 0, self._records.counts[shard])

    def _offsets(self, shard: int, first: int, count: int) -> NDArray[np.int64]:
        """Where each record of a run starts, and where the last one ends."""
        if shard in self._kept:
            return self._kept[shard][first : first + count + 1]
        path = self._records.offsets[shard]
        (stored,) = storage.read_ranges([(path, 8 * first, 8 * (count + 1))])
        if len(stored) != 8 * (count + 1):
            raise OSError(path + UNREADABLE)
        return np.frombuffer(stored, "<i8")

    def _run(self, shard: int, first: int, count: int) -> list[bytes]:
        """One run a call, since `read_ranges` would join near runs by fetching other workers' records between them."""
        path, offsets = self._records.files[shard], self._offsets(shard, first, count)
        start, end = int(offsets[0]), int(offsets[-1])
        if not 0 <= start < end <= self._records.sizes[shard]:
            raise OSError(path + UNREADABLE)
        (data,) = storage.read_ranges([(path, start, end - start)])
        try:
            contents = [content for _, content in tfrecord.read_records(io.BytesIO(data), len(data))]
        except tfrecord.CorruptRecord:
            contents = []
        if len(contents) != count:
            raise OSError(path + UNREADABLE)
        return contents
