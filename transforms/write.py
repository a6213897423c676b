"""Planned rows to shards and index files, if the verdict allows."""

from collections.abc import Iterator

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton

from shardwright.building.outline import Outline
from shardwright.building.run import Run
from shardwright.building.write import Written, write_other_rows, write_shard
from shardwright.planning import order
from shardwright.planning.classes import Classes
from shardwright.sources.base import Source
from shardwright.transforms.exchange import Meet, Regroup, by_column
from shardwright.transforms.tables import Report, Step, Work


def _records(table: pa.Table, status: str, classes: Classes, seed: int) -> Iterator[pa.Table]:
    if status == "published":
        yield from order.records(table, classes, seed)


def _place(bucket: pa.Table, layout: order.Layout) -> pa.Table:
    return layout.place(bucket)


def _layout(outline: Outline) -> order.Layout:
    return outline.layout


class Write(beam.PTransform):
    """(planned rows, classes, outline, verdict) to a `Written` for each shard and index file."""

    def __init__(self, source: Source | None, run: Run) -> None:
        self._source, self._run = source, run

    def expand(self, inputs: tuple[beam.PCollection, ...]) -> beam.PCollection:
        planned, classes, outline, verdict = inputs
        status = AsSingleton(verdict | "Status" >> Step(lambda verdict: verdict.status, output=str))
        layout = outline | Step(_layout, output=order.Layout)
        _ = layout | Report("to write", lambda layout: sum(layout.records.values()))

        records = planned | Step(_records, status, AsSingleton(classes), self._run.recipe.seed)
        shards = (
            (records,)
            | "Sort" >> Meet([(by_column, "bucket")], _place, AsSingleton(layout))
            | Regroup(by_column, "target")
            | Work(write_shard, AsSingleton(layout), self._source, self._run, output=Written)
        )
        _ = shards | Report("written", lambda written: written.shard.count)
        others = planned | Step(write_other_rows, status, self._run, output=Written)
        return (shards, others) | beam.Flatten()
