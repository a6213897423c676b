"""Giving every row a payload or a fate."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from shardwright.format import hashing, rows
from shardwright.sources.base import Content, Unread
from shardwright.stages.prepare import checks, fetching
from shardwright.stages.prepare.preparer import Preparer
from shardwright.stages.prepare.staging import stage

# What one worker decodes at a time: rows with their `partition_count`, and their contents unless it is to read them.
Portion = tuple[pa.Table, list[Content | Unread] | None]


def decode(portion: Portion, preparer: Preparer) -> Iterator[pa.Table]:
    assert preparer.source is not None
    chunk, contents = portion
    references = rows.conform(chunk, rows.ROW)
    tables: Iterable[pa.Table]
    if preparer.output.dry_run:
        tables = [_assume(references)]
    elif contents is None:
        tables = stage(*fetching.read_blocks(references, preparer.source), preparer)
    else:
        tables = stage(references, [contents], preparer)
    return (_finish(table, chunk["partition_count"][0].as_py(), preparer) for table in tables)


def pass_on(chunk: pa.Table, preparer: Preparer) -> pa.Table:
    """What `decode` gives, for rows that need no decoding."""
    return _finish(rows.conform(chunk, rows.ROW), chunk["partition_count"][0].as_py(), preparer)


def _finish(table: pa.Table, partition_count: int, preparer: Preparer) -> pa.Table:
    table = give_fates(table)
    if preparer.keeps_all_classes:
        checks.check_sizes(table)
    return rows.put(table, key_hash=hashing.of_keys(table), partition_count=partition_count)


def give_fates(table: pa.Table) -> pa.Table:
    """Gives a fate to the rows that have no payload. A deferred row stays in play with its previous one, if any."""
    deferred = rows.in_play(table) & rows.mask(table["deferred"])
    table = rows.put_where(table, deferred, unsure=True)
    table = rows.put_where(table, deferred & rows.mask(table["store"].is_null()), fate="deferred")
    gone = ~rows.in_play(table)
    table = rows.put_where(table, gone, split=None, **dict.fromkeys(rows.PREPARED.names))
    unreadable = table["unreadable"].is_valid()
    table = rows.put_where(table, unreadable, fate="rejected", reason=table["unreadable"], split=None)
    return rows.put(table, decoded=table["decoded"].fill_null(False))


def _assume(table: pa.Table) -> pa.Table:
    """For a dry run, which takes every new image to be readable and unlike any other."""
    hashes = [xxhash.xxh3_128_digest(key.encode()) for key in table["key"].to_pylist()]
    table = rows.put(table, **dict.fromkeys(rows.PREPARED.names))
    return rows.put(table, pixel_hash=hashes, payload_size=pc.fill_null(table["size"], 0), decoded=True)
