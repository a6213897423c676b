"""Finding the rows to decode, and cutting them into chunks."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import rows

LEAST_CHUNK_ROWS = 4


def to_decode(table: pa.Table) -> NDArray[np.bool_]:
    return rows.in_play(table) & rows.mask(table["pending"]) & ~rows.mask(table["deferred"])


def chunk_limit(total: int, least_chunks: int) -> int:
    """The most rows in a chunk, so that a source of a few large ones still keeps many workers evenly busy."""
    return max(LEAST_CHUNK_ROWS, math.ceil(total / least_chunks))


def chunks(table: pa.Table, limit: int) -> Iterator[pa.Table]:
    """The rows to decode, a `chunk` or an even part of one at a time; and then all others, as one table."""
    wanted = to_decode(table)
    if wanted.any():
        table = table.combine_chunks()
        at = rows.array(pc.sort_indices(table, [(name, "ascending") for name in ("chunk", "file", "at")]))
        at = at[wanted[at]]
        _, starts = np.unique(rows.array(table["chunk"].take(at)), return_index=True)
        for members in np.split(at, starts[1:]):
            yield from map(table.take, np.array_split(members, math.ceil(len(members) / limit)))
    if not wanted.all():
        yield rows.only(table, ~wanted)
