"""Giving every row a payload or a fate, and the checks that can be made that early."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from shardwright.errors import ShardwrightError
from shardwright.format import rows
from shardwright.sources.base import Content, Unread
from shardwright.stages.plan import totals
from shardwright.stages.prepare import fetching
from shardwright.stages.prepare.staging import Preparer, stage

LEAST_CHUNKS = 32  # for a cluster. Not more, since each piece of a gzipped container is inflated from its start
LEAST_CHUNK_ROWS = 4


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


def chunk_limit(total: int) -> int:
    """The most rows in a chunk, so that a source of a few large ones still keeps a cluster's workers evenly busy."""
    return max(LEAST_CHUNK_ROWS, math.ceil(total / LEAST_CHUNKS))


def chunks(table: pa.Table, limit: int) -> Iterator[pa.Table]:
    """The rows to decode, a `chunk` or an even part of one at a time; and then all others."""
    wanted = to_decode(table)
    if wanted.any():
        table = table.combine_chunks()
        at = rows.array(pc.sort_indices(table, [(name, "ascending") for name in ("chunk", "file", "at")]))
        at = at[wanted[at]]
        for members in np.split(at, np.unique(rows.array(table["chunk"].take(at)), return_index=True)[1][1:]):
            yield from map(table.take, np.array_split(members, math.ceil(len(members) / limit)))
    if not wanted.all():
        yield rows.only(table, ~wanted)


def prepare_chunk(chunk: pa.Table, preparer: Preparer) -> list[pa.Table]:
    wanted, table = to_decode(chunk), rows.conform(chunk, rows.ROW)
    tables = [] if wanted.all() else [table.filter(~wanted)]
    if preparer.source is not None and wanted.any():
        if preparer.output.dry_run:
            tables.append(_assume(table.filter(wanted)))
        else:
            tables.extend(stage(*fetching.read(rows.only(table, wanted), preparer.source), preparer))
    return _settled(tables, chunk)


def as_rows(chunk: pa.Table) -> pa.Table:
    return rows.put(rows.conform(chunk, rows.ROW), partition_count=chunk["partition_count"])


def prepare_read(chunk: pa.Table, contents: Iterable[Content | Unread], preparer: Preparer) -> list[pa.Table]:
    """`prepare_chunk` for what `reading.read` made of `as_rows`."""
    return _settled(stage(rows.conform(chunk, rows.ROW), contents, preparer), chunk)


def _settled(tables: Iterable[pa.Table], chunk: pa.Table) -> list[pa.Table]:
    return [rows.put(settle(table), partition_count=chunk["partition_count"][0].as_py()) for table in tables]


def _assume(table: pa.Table) -> pa.Table:
    """For a dry run, which takes every new image to be readable and unlike any other."""
    hashes = [xxhash.xxh3_128_digest(key.encode()) for key in table["key"].to_pylist()]
    table = rows.put(table, **dict.fromkeys(rows.PREPARED.names))
    return rows.put(table, pixel_hash=hashes, payload_size=pc.fill_null(table["size"], 0), decoded=True)


def check_sizes(table: pa.Table) -> None:
    """Mixed sizes usually show in the first chunk, long before the plan would find them."""
    form = table.select(["height", "width", "encoding"]).filter(rows.in_play(table))
    mixed = any(pc.count_distinct(form[name]).as_py() > 1 for name in ("height", "width"))
    if mixed and "raw" in pc.unique(form["encoding"]).to_pylist():
        totals.check_form(totals.extremes(table, rows.in_play(table)))


def check_keys(partition: pa.Table) -> pa.Table:
    counts = pc.value_counts(partition["key"])
    if len(counts) < len(partition):
        key = pc.min(counts.field("values").filter(pc.greater(counts.field("counts"), 1))).as_py()
        raise ShardwrightError(f"Two inputs have the key {key!r}. Every input needs a key of its own.")
    return partition
