"""Sums, look-ups and ranks over tables."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import hashing, rows


def total_by(table: pa.Table, keys: Sequence[str], **how: str) -> pa.Table:
    """A row for each value of `keys`, with each named column reduced by an Arrow aggregation such as "sum"."""
    grouped = table.group_by(list(keys), use_threads=False).aggregate(list(how.items()))
    return grouped.rename_columns({f"{name}_{function}": name for name, function in how.items()})


def positions(values: pa.ChunkedArray, among: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """Where each value first stands in `among`; null where it doesn't, or is null."""
    return pc.index_in(values, value_set=among, skip_nulls=True)


def look_up(values: pa.ChunkedArray, table: pa.Table, key: str) -> pa.Table:
    """For each value, the first row of `table` with that key, or a row of nulls."""
    return table.take(positions(values, table[key]))


def firsts(table: pa.Table, key: str) -> pa.Table:
    """The first row with each key."""
    return table.take(positions(pc.unique(table[key].drop_null()), table[key]))


def sum_before(strata: pa.ChunkedArray, weights: NDArray[Any]) -> NDArray[np.int64]:
    """For each row, the total weight of the earlier rows in its stratum."""
    ids = rows.array(positions(strata, strata))
    order = np.argsort(ids, kind="stable")
    before = np.cumsum(weights[order]) - weights[order]
    result = np.empty(len(ids), np.int64)
    result[order] = before - before[np.searchsorted(ids[order], ids[order])]
    return result


def offsets(counts: pa.Table) -> pa.Table:
    """Adds `before`, where ranks start: the `weight` of the `stratum` in any lower tiers, then in lower partitions."""
    counts = counts.sort_by([(name, "ascending") for name in ("tier", "origin") if name in counts.column_names])
    return rows.put(counts, before=sum_before(counts["stratum"], rows.array(counts["weight"])))


def stratum_hash(counts: pa.Table) -> hashing.Hashes:
    return hashing.of_text(counts["stratum"])


def tally(values: pa.Array | pa.ChunkedArray) -> Counter[Any]:
    """How often each value occurs."""
    return Counter({entry["values"]: entry["counts"] for entry in pc.value_counts(values).to_pylist()})
