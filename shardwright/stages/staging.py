"""Decoding each image once: its payload goes to a staging file, and a small row goes on."""

import itertools
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.format import rows
from shardwright.format.rows import MEASURES
from shardwright.images.measures import measure
from shardwright.images.moments import channel_sums
from shardwright.images.orientation import RESHAPED
from shardwright.images.process import Unreadable, prepare
from shardwright.options.image import ImageOptions
from shardwright.planning.grouping import look_up
from shardwright.planning.order import shuffle_hash
from shardwright.sources.base import Content, Source, Unread
from shardwright.stages import reading
from shardwright.stages.annotator import Annotator
from shardwright.stages.output import Output

STAGING_BYTES = 32 * 2**20  # payloads that a worker holds before it writes them
MEASURE_BYTES = 2**20  # pixels that are measured in one call

_SCALARS = (
    *("pixel_hash", "payload_hash", "payload_size", "height", "width", "channels", "dtype", "encoding"),
    *("source_format", "source_mode", "source_height", "source_width", "discarded", "orientation"),
)


@dataclass(frozen=True)
class Preparer:
    """All that it takes to turn a row into a stored payload."""

    source: Source | None  # None for WriteDataset, whose inputs cannot be read again
    options: ImageOptions
    seed: int
    output: Output
    keeps_all_classes: bool = True  # no --min-per-class
    annotator: Annotator | None = None  # for a source with annotations or arrays


class _Batch:
    """Consecutive inputs, up to one staging file's worth."""

    def __init__(self, options: ImageOptions) -> None:
        self._options = options
        self.size = 0
        self.unread: dict[int, Unread] = {}
        self.hashes: list[bytes | None] = []  # an entry an input, as in the next two
        self._unreadable: list[str | None] = []
        self._image_at: list[int | None] = []
        self.payloads: list[bytes] = []  # an entry an image, as in the next
        self._scalars: list[tuple[Any, ...]] = []
        self._unmeasured: list[NDArray[Any]] = []
        self._measured: list[dict[str, Any]] = []
        self._dtype = ""

    def add(self, content: Content | Unread) -> None:
        content_hash = problem = at = None
        if isinstance(content, Unread):
            self.unread[len(self.hashes)] = content
        else:
            content_hash = reading.digest(content)
            try:
                image = prepare(content, self._options)
            except Unreadable as error:
                problem = str(error)
            else:
                at, pixels, payload = len(self.payloads), image.pixels, image.payload
                self._hold(pixels)
                self.payloads.append(payload)
                self.size += len(payload)
                pixel_hash = content_hash if pixels is content else reading.digest(pixels)
                stored = (pixel_hash, xxhash.xxh3_128_digest(payload), len(payload), *pixels.shape, self._dtype)
                found = (image.source_format, image.source_mode, image.source_height, image.source_width)
                self._scalars.append((*stored, image.encoding, *found, image.discarded, image.orientation))
        self.hashes.append(content_hash)
        self._unreadable.append(problem)
        self._image_at.append(at)

    def _hold(self, pixels: NDArray[Any]) -> None:
        held = self._unmeasured
        if held and (
            held[0].shape != pixels.shape or held[0].dtype != pixels.dtype or len(held) * pixels.nbytes > MEASURE_BYTES
        ):
            self._measure()
        if not self._unmeasured:
            self._dtype = pixels.dtype.name  # slow enough to matter for every 28×28 image
        self._unmeasured.append(pixels)

    def _measure(self) -> None:
        if held := self._unmeasured:
            images = held[0][None] if len(held) == 1 else np.array(held)
            sums, squares = channel_sums(images)
            measured = {**measure(images), "sum": _lists(sums), "sum_squares": _lists(squares)}
            self._measured.append(measured)
            self._unmeasured = []

    def columns(self) -> pa.Table:
        """The prepared columns, but for where the payloads lie, and `payload_number`."""
        self._measure()
        columns: dict[str, Any] = {}
        for name, values in zip(_SCALARS, zip(*self._scalars, strict=True), strict=False):
            columns[name] = pa.array(values, rows.PREPARED.field(name).type)
        for name in ("sum", "sum_squares", *(field.name for field in MEASURES)):
            kind = rows.PREPARED.field(name).type
            columns[name] = pa.chunked_array([rows.column(part[name], kind) for part in self._measured], kind)
        at = pa.array(self._image_at, pa.int64())
        table = rows.conform(pa.table(columns), rows.PREPARED).take(at)
        return rows.put(table, content_hash=self.hashes, unreadable=self._unreadable, payload_number=at)


def _lists(values: NDArray[Any]) -> pa.Array:
    count, width = values.shape
    return pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * width, values.ravel())


def stage(table: pa.Table, contents: Iterable[Content | Unread], preparer: Preparer) -> Iterator[pa.Table]:
    """Prepares each row's content. The rows come back in order, a staging file's worth at a time."""
    options, done, remaining = preparer.options, 0, iter(contents)
    while done < len(table):
        batch = _Batch(options)
        for content in itertools.islice(remaining, len(table) - done):
            batch.add(content)
            if batch.size >= STAGING_BYTES:
                break
        if not batch.hashes:
            raise RuntimeError(f"The source ended before {table['key'][done]}")
        # Not a slice, which would be pickled with all of the table's buffers.
        yield _store(table.take(np.arange(done, done + len(batch.hashes))), batch, preparer)
        done += len(batch.hashes)


def _store(table: pa.Table, batch: _Batch, preparer: Preparer) -> pa.Table:
    prepared = batch.columns()
    if preparer.annotator and (at := pc.index(prepared["orientation"], RESHAPED).as_py()) >= 0:
        preparer.annotator.check_unchanged(table["key"][at].as_py(), RESHAPED)  # now, and not after the last image
    name = storage.join(preparer.output.staging, uuid.uuid4().hex)  # of this attempt alone: a bundle may run twice
    # In the order of the shuffle, each shard's payloads lie together.
    order = np.argsort(shuffle_hash(table, preparer.seed))
    sizes = rows.array(prepared["payload_size"], 0)[order]
    offsets = np.empty(len(table), np.int64)
    offsets[order] = np.cumsum(sizes) - sizes
    prepared = rows.put_where(
        prepared, prepared["payload_number"].is_valid(), store=f"{name}.bin", store_offset=offsets
    )
    was_read = prepared["content_hash"].is_valid()
    table = rows.put_where(
        table, was_read, decoded=True, **{column: prepared[column] for column in rows.PREPARED.names}
    )
    if batch.payloads:
        with storage.create(storage.join(preparer.output.root, f"{name}.bin"), durable=False) as file:
            for at in prepared["payload_number"].take(order).drop_null().to_pylist():
                file.write(batch.payloads[at])
        # For the next run, should this one be killed.
        finished = reading.for_later_runs(rows.only(table, was_read)).select(["key", "stamp", *rows.PREPARED.names])
        rows.write_parquet(storage.join(preparer.output.root, f"{name}.parquet"), finished, durable=False)
    return reading.mark_unread(table, batch.unread)


def restore(table: pa.Table, preparer: Preparer) -> pa.Table:
    """Prepares these inputs again, and says where their payloads lie now."""
    assert preparer.source is not None
    again = pa.concat_tables(stage(*reading.read(rows.put(table, payload_hash=None), preparer.source), preparer))
    found = look_up(table["key"], again, "key")
    changed = ~rows.mask(pc.equal(found["payload_hash"], table["payload_hash"]))
    if changed.any():
        raise BuildFailure(
            f"{table['key'][int(changed.argmax())]} has no stored payload, and no longer gives the one that was "
            "planned: it changed during the build, or --transform is not deterministic. Build again; if that "
            "fails too, add --no-reuse."
        )
    return rows.put(table, store=found["store"], store_offset=found["store_offset"])
