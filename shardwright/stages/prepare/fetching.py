"""Reading inputs, and knowing them again."""

import functools
import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from shardwright.format import rows
from shardwright.sources.base import Block, Content, Source, Unread
from shardwright.sources.limits import CLOCK_TICK


@functools.lru_cache(maxsize=1024)
def _kind(shape: tuple[int, ...], dtype: np.dtype[Any]) -> int:
    return xxhash.xxh3_64_intdigest(f"{shape}{dtype.name}".encode())


def digest(content: Content) -> bytes:
    """Of an encoded image; or of an array's shape, dtype and values."""
    if isinstance(content, np.ndarray):
        return xxhash.xxh3_128_digest(np.ascontiguousarray(content).data, _kind(content.shape, content.dtype))
    return xxhash.xxh3_128_digest(content)


def digests(values: list[bytes], like: NDArray[Any]) -> list[bytes]:
    """The `digest` of several arrays of one shape and dtype, from the bytes of each."""
    return list(map(xxhash.xxh3_128_digest, values, itertools.repeat(_kind(like.shape, like.dtype))))


def _in_order(table: pa.Table) -> pa.Table:
    if pc.count_distinct(table["file"], "all").as_py() == 1 and (np.diff(rows.array(table["at"], -1)) > 0).all():
        return table  # as a container's chunk comes
    return table.sort_by([("file", "ascending"), ("at", "ascending"), ("key", "ascending")])


def read_blocks(table: pa.Table, source: Source) -> tuple[pa.Table, Iterator[Block]]:
    """The rows in the order of reading, and their contents."""
    table = _in_order(table)
    recent = rows.array(table["modified"], 0.0) > time.time() - CLOCK_TICK
    return rows.put_where(table, recent, unsure=True), source.read_blocks(rows.conform(table, rows.REFERENCE))


def read(table: pa.Table, source: Source) -> tuple[pa.Table, Iterator[Content | Unread]]:
    """`read_blocks`, a content at a time."""
    table, blocks = read_blocks(table, source)
    return table, itertools.chain.from_iterable(blocks)


def for_later_runs(table: pa.Table) -> pa.Table:
    """The rows without the stamps that can't be trusted."""
    return rows.put_where(table, table["unsure"], stamp=None)


def mark_unread(table: pa.Table, unread: dict[int, Unread]) -> pa.Table:
    if not unread:
        return table
    found = [unread.get(i) for i in range(len(table))]
    deferred: NDArray[np.bool_] = np.array([item is not None and item.fate == "deferred" for item in found])
    rejected: NDArray[np.bool_] = np.array([item is not None and item.fate == "rejected" for item in found])
    table = rows.put_where(table, deferred | rejected, reason=[item and item.reason for item in found])
    return rows.put_where(rows.put_where(table, deferred, deferred=True), rejected, fate="rejected")
