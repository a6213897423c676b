"""Planned rows to shards, index files and memory files, if the verdict allows."""

from collections.abc import Iterator

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton

from shardwright.format import rows
from shardwright.planning import order
from shardwright.planning.classes import Classes
from shardwright.sources.base import Source
from shardwright.stages import disk_space, pieces
from shardwright.stages.plan import Outline
from shardwright.stages.run import Run
from shardwright.stages.scan import rechunk
from shardwright.stages.write import Written, restore, write_memory, write_other_rows, write_shard
from shardwright.transforms.reuse import Memory
from shardwright.transforms.tables import Several, Step, Work, report
from shardwright.transforms.tables.exchange import Meet, Regroup, by_column


def _records(table: pa.Table, status: str, classes: Classes, seed: int) -> Iterator[pa.Table]:
    if status == "published":
        yield from order.records(rows.only(table, table["store"].is_valid()), classes, seed)


def _unstored(table: pa.Table, status: str) -> pa.Table | None:
    lacking = (rows.array(table["copies"]) > 0) & rows.mask(table["store"].is_null())
    return rechunk(table.filter(lacking)) if status == "published" else None


def _place(bucket: pa.Table, layout: order.Layout, run: Run) -> pa.Table:
    return pieces.set_aside(layout.place(bucket), layout, run)


def _layout(outline: Outline) -> order.Layout:
    return outline.layout


class Write(beam.PTransform):
    """(planned rows, classes, outline, verdict) to a `Written` for each shard, index file and memory file."""

    def __init__(self, source: Source | None, run: Run, memory: Memory | None) -> None:
        self._source, self._run, self._memory = source, run, memory

    def expand(self, inputs: Several) -> beam.PCollection:
        planned, classes, outline, verdict = inputs
        classes = classes | Step(disk_space.check_classes, self._run, output=Classes)
        status = AsSingleton(verdict | "Status" >> Step(lambda verdict: verdict.status, output=str))
        layout = outline | Step(_layout, output=order.Layout)
        report(layout, "to write", lambda layout: sum(layout.records.values()))

        stored, parent = planned, self._run.parent
        # A version stores no payload for what it left out, and this plan may want one.
        if self._source and parent and any(parent.fates[fate] for fate in ("balanced_out", "duplicate", "excluded")):
            chunks = planned | Step(_unstored, status) | "Chunks" >> Regroup(by_column, "chunk")
            stored = (planned, chunks | Work(restore, self._source, self._run)) | "Stored" >> beam.Flatten()
        records = stored | Step(_records, status, AsSingleton(classes), self._run.recipe.seed)
        shards = (
            (records,)
            | "Sort" >> Meet([(by_column, "bucket")], _place, AsSingleton(layout), self._run)
            | Regroup(by_column, "target")
            | Work(write_shard, AsSingleton(layout), self._source, self._run, output=Written)
        )
        report(shards, "written", lambda written: written.shard.count if written.shard else 0)
        others = planned | Step(write_other_rows, status, self._run, output=Written)
        kept = [self._memory.tables | Step(write_memory, status, self._run, output=Written)] if self._memory else []
        return (shards, others, *kept) | beam.Flatten()
