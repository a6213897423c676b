"""Fetching a new file from a bucket once.

A rebuild hashes a file that it does not know by key and stamp, in case it has only moved, and decodes it later if it
has not. That costs a second request. So the worker that hashes is told the first four bytes of each content hash that
has a payload, and decodes at once what is not among them. A chance match only costs the second request.
"""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwright import storage
from shardwright.format import hashing, rows
from shardwright.sources.base import Content, Unread
from shardwright.stages import reading
from shardwright.stages.prepare import to_decode
from shardwright.stages.previous import Previous
from shardwright.stages.staging import Preparer, stage

MOST_KNOWN = 25_000_000  # every worker holds four bytes for each
HELD_BYTES = 64 * 2**20  # of one chunk's files. Any further ones are fetched again


def applies(preparer: Preparer, previous: Previous) -> bool:
    remote = preparer.source is not None and preparer.source.remote_files
    return remote and not preparer.output.dry_run and previous.row_count() <= MOST_KNOWN


def _short(hashes: pa.Array | pa.ChunkedArray) -> NDArray[np.uint32]:
    return (hashing.of_digests(hashes) >> np.uint64(32)).astype(np.uint32)


def _path(preparer: Preparer) -> str:
    return storage.join(preparer.output.staging_folder, "0.bin")


def reusable(known: pa.Table, previous: Previous) -> pa.Table:
    """The short hashes of these earlier rows' payloads, each bound for the one worker that stores them."""
    hashes = known["content_hash"].filter(rows.mask(known["same_preparation"]) & previous.reuses_payloads)
    return rows.put(pa.table({"short": _short(hashes.drop_null())}), destination=0)


def store(reusable: pa.Table, preparer: Preparer) -> int:
    short = np.unique(rows.array(reusable["short"]))
    storage.write(_path(preparer), short.astype("<u4").tobytes(), durable=False)
    return len(short)


@functools.lru_cache(maxsize=1)
def _stored(path: str) -> NDArray[np.uint32]:
    (found,) = storage.read_many([path])
    return np.frombuffer(found[0] if found else b"", "<u4")  # there is no file if nothing can be reused


class NewFiles:
    """Keeps the files that are certainly new while a chunk is hashed, and then decodes them."""

    def __init__(self, preparer: Preparer) -> None:
        self._preparer, self._held, self._room = preparer, dict[int, Content](), HELD_BYTES

    def watch(self, table: pa.Table, contents: Iterable[Content | Unread]) -> Iterator[Content | Unread]:
        known, wanted = _stored(_path(self._preparer)), to_decode(table)
        for at, content in enumerate(contents):
            if wanted[at] and isinstance(content, bytes) and len(content) <= self._room:
                (short,) = _short(pa.array([reading.digest(content)], rows.HASH))
                if np.searchsorted(known, short) == np.searchsorted(known, short, side="right"):
                    self._held[at] = content
                    self._room -= len(content)
            yield content

    def decode(self, table: pa.Table) -> pa.Table:
        """The table that was watched, in which the new files are no longer `pending`."""
        held = np.isin(np.arange(len(table)), list(self._held))
        staged = stage(table.filter(held), self._held.values(), self._preparer)
        return pa.concat_tables([table.filter(~held), *(rows.put(part, pending=False) for part in staged)])
