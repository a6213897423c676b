"""Chunks of references to partitions of prepared rows."""

import functools

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.pvalue import AsSingleton

from shardwright.errors import ShardwrightError
from shardwright.format import rows
from shardwright.planning.order import shuffle_hash
from shardwright.sources.base import Source
from shardwright.stages import disk_space
from shardwright.stages.plan import check_form
from shardwright.stages.prepare import prepare_chunk
from shardwright.stages.run import Run
from shardwright.stages.totals import extremes
from shardwright.transforms.tables import Step, Work, report
from shardwright.transforms.tables.exchange import Meet, Total, by_topic, partition_count


def _check_chunk(table: pa.Table, run: Run) -> None:
    """Mixed sizes usually show in the first chunk, long before the plan would find them."""
    form = table.select(["height", "width", "encoding"]).filter(rows.in_play(table))
    mixed = any(pc.count_distinct(form[name]).as_py() > 1 for name in ("height", "width"))
    if mixed and "raw" in pc.unique(form["encoding"]).to_pylist() and not run.recipe.min_per_class:
        with run.guard():
            check_form(extremes(table, rows.in_play(table)))


def _check_keys(partition: pa.Table, run: Run) -> pa.Table:
    counts = pc.value_counts(partition["key"])
    if len(counts) < len(partition):
        key = pc.min(counts.field("values").filter(pc.greater(counts.field("counts"), 1))).as_py()
        with run.guard():
            raise ShardwrightError(f"Two inputs have the key {key!r}. Every input needs a key of its own.")
    return partition


class Prepare(beam.PTransform):
    """The partitions are ranges of the shuffle hash, which is the order that ranks are counted in."""

    def __init__(self, source: Source | None, run: Run) -> None:
        self._source, self._run = source, run

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        run = self._run
        workload = (
            chunks
            | Step(disk_space.measure, run.recipe, output=disk_space.Workload)
            | Total(disk_space.add, disk_space.check_staging, run, output=disk_space.Workload)
        )
        report(workload, "to decode", lambda workload: workload.to_decode)
        parts = workload | "Count" >> Step(lambda workload: partition_count(workload.inputs), output=int)

        prepared = chunks | Work(prepare_chunk, self._source, run, AsSingleton(workload))
        report(prepared, "decoded", lambda table: pc.sum(table["decoded"]).as_py())
        _ = prepared | Step(_check_chunk, run)
        route = (by_topic, functools.partial(shuffle_hash, seed=run.recipe.seed), AsSingleton(parts))
        return (prepared,) | Meet([route], _check_keys, run)
