"""Write: planned rows to shards, index, findings and memory files, if the verdict allows."""

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from shardwright.planning.classes import Classes
from shardwright.planning.order import Sharding
from shardwright.stages import disk_space, keep, validate, write
from shardwright.stages.disk_space import DiskSpace
from shardwright.stages.output import Output
from shardwright.stages.previous import Previous
from shardwright.stages.staging import Preparer, restore
from shardwright.stages.write import Written
from shardwright.transforms.tables import engine
from shardwright.transforms.tables.exchange import Join, ParkTogether, Repartition, by_column, redistribute
from shardwright.transforms.tables.maps import FlatMap, Map, PCollections, report


class Write(beam.PTransform):
    """(`Planned`, the Verdict, the findings, the memory) to (the run's one `Outcome`, a `Written` for each file)."""

    def __init__(self, preparer: Preparer, space: DiskSpace, previous: Previous) -> None:
        self._preparer, self._space, self._previous = preparer, space, previous

    def expand(self, inputs: PCollections) -> PCollections:
        plan, verdict, findings, memory = inputs
        preparer, output = self._preparer, self._preparer.output
        classes = plan.classes | Map(disk_space.check_classes, self._space, output=Classes)
        decided = verdict | Map(write.decide, AsSingleton(plan.draft), self._space, output, output=str)
        outcome = AsSingleton(decided)
        sharding = plan.draft | "Sharding" >> Map(lambda draft: draft.sharding, output=Sharding)
        report(sharding, "to write", lambda sharding: sum(sharding.records.values()))

        to_records = (write.records, outcome, AsSingleton(classes), preparer.seed)
        records = plan.rows | FlatMap(*to_records)
        # A version stores no payload for what it left out, and this plan may want one.
        if preparer.source and self._previous.left_out_images():
            chunks = plan.rows | FlatMap(write.unstored, outcome) | Repartition(by_column("chunk"))
            restored = redistribute(chunks) | Map(restore, preparer, pool=True) | ParkTogether(output.staging_folder)
            restored = restored | "Restored records" >> FlatMap(*to_records)
            # Not a Flatten of the rows themselves: Java's fuser refuses one whose input other stages read too.
            records = (records, restored) | "All records" >> beam.Flatten()
        shards = (records, sharding) | SortIntoShards(output)
        written = shards | FlatMap(write.write_shard, preparer, output=Written, pool=True)
        report(written, "written", lambda written: written.shard.count if written.shard else 0)

        others = [plan.rows | FlatMap(write.write_other_rows, outcome, output, output=Written)]
        if self._previous.keeps_shards:
            # Not from the draft with the outcome beside it: see tests/transforms/test_side_inputs.py.
            kept = decided | FlatMap(keep.to_carry, AsSingleton(plan.draft), self._previous, output=list[keep.Carried])
            kept = redistribute(kept, "Deal kept shards")
            others.append(kept | FlatMap(write.keep_shards, self._previous, output, output=Written))
        if findings:
            judged = AsSingleton(verdict)
            others.append(findings[0] | FlatMap(validate.write_findings, outcome, judged, output, output=Written))
        if memory:
            others.append(memory[0] | FlatMap(write.write_memory, outcome, output, output=Written))
        return decided, (written, *others) | beam.Flatten()


class SortIntoShards(beam.PTransform):
    """(tables of `rows.RECORD`, the Sharding) to a table for each shard, which `pieces.in_order` reads."""

    def __init__(self, output: Output) -> None:
        self._output = output

    def expand(self, inputs: PCollections) -> beam.PCollection:
        records, sharding = inputs
        ranges, by_range = sharding | Map(Sharding.ranges), by_column("sort_range")
        placed = (records, ranges) | Join([by_range, by_range], write.place, self._output, not engine.current())
        return redistribute(placed | Repartition(by_column("shard_number")))
