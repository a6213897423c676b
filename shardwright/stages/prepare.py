"""Decoding each picture once: its payload goes to a staging file, and a small row goes on."""

import itertools
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from shardwright import storage
from shardwright.format import rows
from shardwright.format.rows import MEASURES
from shardwright.images.measures import measure
from shardwright.images.moments import channel_sums
from shardwright.images.process import Unreadable, prepare
from shardwright.options.image import ImageOptions
from shardwright.planning.order import shuffle_hash
from shardwright.sources.base import Content, Source, Unread
from shardwright.stages import reading
from shardwright.stages.run import Run

STAGING_BYTES = 32 * 2**20  # payloads that a worker holds before it writes them
MEASURE_BYTES = 2**20  # pixels that are measured in one call

_SCALARS = (
    *("pixel_hash", "payload_hash", "payload_size", "height", "width", "channels", "dtype", "encoding"),
    *("source_format", "source_mode", "source_height", "source_width"),
)


class _Batch:
    """Consecutive inputs, up to one staging file's worth."""

    def __init__(self, options: ImageOptions) -> None:
        self._options = options
        self.size = 0
        self.unread: dict[int, Unread] = {}
        self.hashes: list[bytes | None] = []  # an entry an input, as in the next two
        self._unreadable: list[str | None] = []
        self._picture_at: list[int | None] = []
        self.payloads: list[bytes] = []  # an entry a picture, as in the next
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
                picture = prepare(content, self._options)
            except Unreadable as error:
                problem = str(error)
            else:
                at, pixels, payload = len(self.payloads), picture.pixels, picture.payload
                self._hold(pixels)
                self.payloads.append(payload)
                self.size += len(payload)
                pixel_hash = content_hash if pixels is content else reading.digest(pixels)
                stored = (pixel_hash, xxhash.xxh3_128_digest(payload), len(payload), *pixels.shape, self._dtype)
                found = (picture.source_format, picture.source_mode, picture.source_height, picture.source_width)
                self._scalars.append((*stored, picture.encoding, *found))
        self.hashes.append(content_hash)
        self._unreadable.append(problem)
        self._picture_at.append(at)

    def _hold(self, pixels: NDArray[Any]) -> None:
        held = self._unmeasured
        if held and (
            held[0].shape != pixels.shape or held[0].dtype != pixels.dtype or len(held) * pixels.nbytes > MEASURE_BYTES
        ):
            self._measure()
        if not self._unmeasured:
            self._dtype = pixels.dtype.name  # slow enough to matter for every 28×28 picture
        self._unmeasured.append(pixels)

    def _measure(self) -> None:
        if held := self._unmeasured:
            pictures = held[0][None] if len(held) == 1 else np.array(held)
            sums, squares = channel_sums(pictures)
            measured = {**measure(pictures), "sum": _lists(sums), "sum_squares": _lists(squares)}
            self._measured.append(measured)
            self._unmeasured = []

    def columns(self) -> pa.Table:
        """The prepared columns, but for where the payloads lie, and `picture`: which payload is the row's."""
        self._measure()
        columns: dict[str, Any] = {}
        for name, values in zip(_SCALARS, zip(*self._scalars, strict=True), strict=False):
            columns[name] = pa.array(values, rows.PREPARED.field(name).type)
        for name in ("sum", "sum_squares", *(field.name for field in MEASURES)):
            kind = rows.PREPARED.field(name).type
            columns[name] = pa.chunked_array([rows.column(part[name], kind) for part in self._measured], kind)
        at = pa.array(self._picture_at, pa.int64())
        table = rows.conform(pa.table(columns), rows.PREPARED).take(at)
        return rows.put(table, content_hash=self.hashes, unreadable=self._unreadable, picture=at)


def _lists(values: NDArray[Any]) -> pa.Array:
    count, width = values.shape
    return pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * width, values.ravel())


def stage(table: pa.Table, contents: Iterable[Content | Unread], run: Run) -> Iterator[pa.Table]:
    """Prepares each row's content. The rows come back in order, a staging file's worth at a time."""
    options, done, remaining = run.recipe.part(ImageOptions), 0, iter(contents)
    while done < len(table):
        batch = _Batch(options)
        for content in itertools.islice(remaining, len(table) - done):
            batch.add(content)
            if batch.size >= STAGING_BYTES:
                break
        if not batch.hashes:
            raise RuntimeError(f"The source ended before {table['key'][done]}")
        # Not a slice, which would be pickled with all of the table's buffers.
        yield _store(table.take(np.arange(done, done + len(batch.hashes))), batch, run)
        done += len(batch.hashes)


def _store(table: pa.Table, batch: _Batch, run: Run) -> pa.Table:
    prepared = batch.columns()
    name = storage.join(run.staging, uuid.uuid4().hex)  # of this attempt alone: a bundle may run twice
    # In the order of the shuffle, each shard's payloads lie together.
    order = np.argsort(shuffle_hash(table, run.recipe.seed))
    sizes = rows.array(prepared["payload_size"], 0)[order]
    offsets = np.empty(len(table), np.int64)
    offsets[order] = np.cumsum(sizes) - sizes
    prepared = rows.put_where(prepared, prepared["picture"].is_valid(), store=f"{name}.bin", store_offset=offsets)
    was_read = prepared["content_hash"].is_valid()
    table = rows.put_where(
        table, was_read, decoded=True, **{column: prepared[column] for column in rows.PREPARED.names}
    )
    if batch.payloads:
        with storage.create(storage.join(run.output, f"{name}.bin"), durable=False) as file:
            for at in prepared["picture"].take(order).drop_null().to_pylist():
                file.write(batch.payloads[at])
        # For the next run, should this one be killed.
        finished = reading.for_later_runs(rows.only(table, was_read)).select(["key", "stamp", *rows.PREPARED.names])
        rows.write_parquet(storage.join(run.output, f"{name}.parquet"), finished, durable=False)
    return reading.mark_unread(table, batch.unread)


def settle(table: pa.Table) -> pa.Table:
    """Gives a fate to the rows that have no payload. A deferred row stays in play with its previous one, if any."""
    deferred = rows.in_play(table) & rows.mask(table["deferred"])
    table = rows.put_where(table, deferred, unsure=True)
    table = rows.put_where(table, deferred & rows.mask(table["store"].is_null()), fate="deferred")
    gone = ~rows.in_play(table)
    table = rows.put_where(table, gone, split=None, **dict.fromkeys(rows.PREPARED.names))
    unreadable = table["unreadable"].is_valid()
    table = rows.put_where(table, unreadable, fate="rejected", reason=table["unreadable"], split=None)
    return rows.put(table, decoded=table["decoded"].fill_null(False))


def to_decode(table: pa.Table) -> NDArray[np.bool_]:
    return rows.in_play(table) & rows.mask(table["pending"]) & ~rows.mask(table["deferred"])


def prepare_chunk(chunk: pa.Table, source: Source | None, run: Run, *gates: object) -> list[pa.Table]:
    wanted, table = to_decode(chunk), rows.conform(chunk, rows.ROW)
    tables = [] if wanted.all() else [table.filter(~wanted)]
    if source is not None and wanted.any():
        with run.guard():
            if run.recipe.dry_run:
                tables.append(_assume(table.filter(wanted)))
            else:
                tables.extend(stage(*reading.read(rows.only(table, wanted), source), run))
    return [settle(table) for table in tables]


def _assume(table: pa.Table) -> pa.Table:
    """For a dry run, which takes every new picture to be readable and unlike any other."""
    hashes = [xxhash.xxh3_128_digest(key.encode()) for key in table["key"].to_pylist()]
    table = rows.put(table, **dict.fromkeys(rows.PREPARED.names))
    return rows.put(table, pixel_hash=hashes, payload_size=pc.fill_null(table["size"], 0), decoded=True)
