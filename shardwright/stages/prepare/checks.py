"""The checks that can be made while images are still being decoded."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.errors import ShardwrightError
from shardwright.format import hashing, rows
from shardwright.labels.tasks.base import Task
from shardwright.stages.plan import totals


def check_sizes(table: pa.Table) -> None:
    """Mixed sizes usually show in the first chunk, long before the plan would find them."""
    form = table.select(["height", "width", "encoding"]).filter(rows.in_play(table))
    mixed = any(pc.count_distinct(form[name]).as_py() > 1 for name in ("height", "width"))
    if mixed and "raw" in pc.unique(form["encoding"]).to_pylist():
        totals.check_form(totals.extremes(table, rows.in_play(table)))


def check_reshaped(key: str, task: Task) -> None:
    """For an image whose size --transform has changed."""
    if task.spatial:
        raise ShardwrightError(
            f"--transform changed the size of {key}, so its {task.name} would no longer lie on it. Let the "
            "function change only the values of the pixels, and resize with --size."
        )


def partition(*sides: pa.Table | None) -> pa.Table:
    """The decoded rows and the others as one table, once its keys are known to differ."""
    table = pa.concat_tables(side for side in sides if side is not None).combine_chunks()
    _check_keys(table)
    return table


def _check_keys(partition: pa.Table) -> None:
    if np.diff(np.sort(hashing.of_keys(partition))).all():
        return
    counts = pc.value_counts(partition["key"])
    if len(counts) < len(partition):
        key = pc.min(counts.field("values").filter(pc.greater(counts.field("counts"), 1))).as_py()
        raise ShardwrightError(f"Two inputs have the key {key!r}. Every input needs a key of its own.")
