"""Finding the rows to decode, and cutting them into chunks."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwright.format import rows, uniform
from shardwright.stages.prepare import decoding
from shardwright.stages.prepare.preparer import Preparer

LEAST_CHUNK_ROWS = 4

# Rows with their `partition_count`, and what they still need. A "stream" is shared among several processes.
Chunk = tuple[Literal["decoding", "stream", "finished"], pa.Table]


class Cutting(NamedTuple):
    limit: int  # from `chunk_limit`
    partition_count: int
    share: float  # the rows to decode for each process that could share a stream


def to_decode(table: pa.Table) -> NDArray[np.bool_]:
    return rows.in_play(table) & rows.mask(table["pending"]) & ~rows.mask(table["deferred"])


def chunk_limit(total: int, least_chunks: int) -> int:
    """The most rows in a chunk, so that a source of a few large ones still keeps many workers evenly busy."""
    return max(LEAST_CHUNK_ROWS, math.ceil(total / least_chunks))


def _chunks(table: pa.Table, wanted: NDArray[np.bool_], limit: int) -> Iterator[pa.Table]:
    """The wanted rows, a `chunk` or an even part of one at a time."""
    at, chunk = np.flatnonzero(wanted), rows.array(table["chunk"])
    at = at[np.lexsort((rows.array(table["at"], 0)[at], chunk[at]))]
    chunks = np.split(at, np.flatnonzero(np.diff(chunk[at])) + 1)
    parts = (part for members in chunks for part in np.array_split(members, math.ceil(len(members) / limit)))
    return uniform.take_each(table, parts)


def cut(table: pa.Table, cutting: Cutting, preparer: Preparer) -> Iterator[Chunk]:
    """The rows to decode in chunks, and then all others as one table, in the form that decoding gives."""
    table, wanted = rows.put(table, partition_count=cutting.partition_count), to_decode(table)
    streamed = preparer.source is not None and preparer.source.access.streamed and not preparer.output.dry_run
    for chunk in _chunks(table, wanted, cutting.limit) if wanted.any() else ():
        yield "stream" if streamed and len(chunk) > cutting.share else "decoding", chunk
    if not wanted.all():
        yield "finished", decoding.pass_on(rows.only(table, ~wanted), preparer)
