"""Finding keys that occur more than once, in tables of `key` and `file` as the scan gives them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import hashing, rows
from shardwright.validation.statistics.summary import EXAMPLES, ImageRow, Summary, aggregate


def by_key(keys: pa.Table, parts: int) -> tuple[pa.Table, NDArray[np.int64]]:
    """One row for each key and file, with its `count`, and each row's partition. Equal keys get the same one."""
    counted = aggregate([rows.put(keys, count=np.ones(len(keys)))])
    return counted, hashing.part_of(hashing.of_text(counted["key"]), parts)


def repeated_keys(keys: pa.Table) -> Summary:
    summary = Summary()
    totals = aggregate([keys.select(["key", "count"])])
    repeated = totals.filter(pc.greater(totals["count"], 1)).sort_by("key")
    summary.counts["repeated_key"] = len(repeated)
    for key, count in zip(*repeated[:EXAMPLES].to_pydict().values(), strict=True):
        files = sorted(keys["file"].filter(pc.equal(keys["key"], pa.scalar(key, keys["key"].type))).to_pylist())
        text = f"{key.decode(errors='backslashreplace')!r} occurs {count:,.0f} times, in {', '.join(files[:3])}"
        summary.keep("repeated_key", EXAMPLES, [((key,), [ImageRow(text)])])
    return summary
