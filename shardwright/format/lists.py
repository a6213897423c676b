"""Columns that hold a list for each row, such as an image's classes. A null list says that nothing is known."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Column: TypeAlias = pa.Array | pa.ChunkedArray


def _whole(column: Column) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def lengths(lists: Column) -> NDArray[np.int64]:
    """Zero for a null list."""
    return np.asarray(pc.list_value_length(lists).fill_null(0), np.int64)


def entries(lists: Column) -> tuple[pa.Array, NDArray[np.int64]]:
    """The entries of all lists, end to end, and the row of each."""
    return _whole(lists).flatten(), np.repeat(np.arange(len(lists)), lengths(lists))


def of_lengths(counts: NDArray[Any], values: Column, absent: Any = None) -> pa.Array:
    """The values cut into lists of these lengths. Where `absent` is true, the count is zero and the list null."""
    offsets = np.append(0, np.cumsum(counts)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, _whole(values), mask=None if absent is None else pa.array(absent))


def with_entries(lists: Column, values: Column) -> pa.Array:
    """The same lists with other entries, one for each of theirs."""
    return of_lengths(lengths(lists), values, np.asarray(lists.is_null()))


def of_one(values: Column) -> pa.Array:
    """Each value as a list of one, and a null as a null list."""
    absent = np.asarray(values.is_null())
    return of_lengths(~absent, values.drop_null(), absent)


def first(lists: Column) -> pa.Array:
    """Each list's first entry, or null where it has none."""
    lists = _whole(lists)
    return lists.values.take(pa.array(np.asarray(lists.offsets)[:-1], mask=lengths(lists) == 0))


def have_nulls(lists: Column) -> NDArray[np.bool_]:
    values, owners = entries(lists)
    return np.bincount(owners[np.asarray(values.is_null())], minlength=len(lists)) > 0


def joined(lists: Column) -> Column:
    """Each list of texts as one text, with commas between them."""
    return pc.binary_join(lists, ", ")


def spread(table: pa.Table, column: str, entry: str) -> pa.Table:
    """A row for each `entry` of the column's lists, and one with a null for a row that has none.

    The new column `leading` marks one of the rows that each row became, so that images can still be counted.
    """
    lists, others = _whole(table[column]), table.drop_columns(column)
    counts = lengths(lists)
    if counts.max(initial=0) <= 1:  # no row is repeated, so no column need be copied
        return others.append_column(entry, first(lists)).append_column("leading", pa.repeat(True, len(table)))
    repeats = np.maximum(counts, 1)
    owners = np.repeat(np.arange(len(table)), repeats)
    places = np.arange(len(owners)) - (np.cumsum(repeats) - repeats)[owners]
    values = lists.values.take(pa.array(np.asarray(lists.offsets)[owners] + places, mask=counts[owners] == 0))
    return others.take(owners).append_column(entry, values).append_column("leading", pa.array(places == 0))
