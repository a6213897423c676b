"""Plan: duplicates, splits, label ids and balance, from the rows alone."""

from typing import NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton

from shardwright.planning import classes, duplicates, grouping, order, splits
from shardwright.planning.draft import Draft
from shardwright.stages import plan, totals
from shardwright.stages.plan import PlanSettings
from shardwright.stages.previous import Previous
from shardwright.transforms.tables.exchange import (
    JoinBack,
    Reduce,
    Repartition,
    Summarise,
    by_hash,
    counted,
    redistribute,
)
from shardwright.transforms.tables.maps import Amend, Map, PCollections

# The columns that planning reads and sets. The others stay parked until the rows are measured and written.
_IDENTITY = ("pixel_hash", "group", "class_name", "fate", "split", "previous_split")
_DEDUPE = (*_IDENTITY, "key", "reason")
_CLASSES = ("class_name", "numbered", "label", "fate", "reason", "split")
_RANK = (*_CLASSES, "key", "deferred", "copies")


class Planned(NamedTuple):
    rows: beam.PCollection  # parked partitions of `rows.RANKED`
    classes: beam.PCollection  # one Classes
    draft: beam.PCollection  # one Draft


class Plan(beam.PTransform):
    """(parked partitions of `rows.ROW`, the memory) to `Planned`."""

    def __init__(self, settings: PlanSettings, previous: Previous) -> None:
        self._settings, self._previous = settings, previous

    def expand(self, inputs: PCollections) -> PCollections:
        rows, memory = inputs
        settings, options = self._settings, self._settings.options
        shares = splits.Shares.of(options) if options.split_by != "class" else None

        # Copies in different groups may land in different splits, and then the splits decide which copy is kept.
        if options.dedupe and not settings.grouped:
            rows = rows | Dedupe()
        if shares:
            rows = (rows, memory) | AssignSplits(shares)
        if options.dedupe and settings.grouped:
            rows = rows | Dedupe()

        counts = rows | Map(classes.count, columns=_CLASSES)
        decided = counts | Reduce(
            plan.decide_classes, settings, self._previous, merge=classes.merge_counts, output=classes.Classes
        )
        rows = redistribute((rows, decided) | Balance(options.seed))

        sums = rows | Map(totals.of_partition, AsSingleton(decided), options.seed, output=totals.Totals)
        draft = sums | Reduce(
            plan.draft, AsSingleton(decided), settings, self._previous, merge=totals.merge, output=Draft
        )
        return Planned(rows, decided, draft)


class Dedupe(beam.PTransform):
    """Gives all but one of each set of identical images the fate `duplicate`."""

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        best = partitions | Summarise(duplicates.best_copies, columns=_DEDUPE)
        chosen = best | Repartition(by_hash(duplicates.pixel_hash)) | Map(duplicates.choose)
        return (partitions, chosen) | JoinBack(duplicates.mark, columns=_DEDUPE)


def _absent_members(memory: pa.Table, shares: splits.Shares, count: int) -> pa.Table:
    return counted(splits.absent_members(memory, shares), count)


class AssignSplits(beam.PTransform):
    """(partitions, the memory) to partitions in which every row has its `split`."""

    def __init__(self, shares: splits.Shares) -> None:
        self._shares = shares

    def expand(self, inputs: PCollections) -> beam.PCollection:
        (partitions, memory), shares = inputs, self._shares
        if memory:
            count = AsSingleton(memory[1])
            present = partitions | Summarise(splits.count_members, shares, columns=_IDENTITY, count=count)
            members = (present, memory[0] | Map(_absent_members, shares, count)) | beam.Flatten()
        else:
            members = partitions | Summarise(splits.count_members, shares, columns=_IDENTITY)
        units = members | "By unit" >> Repartition(by_hash(splits.unit_hash))

        counts = units | Summarise(splits.count_classes, shares)
        quotas = counts | "By class" >> Repartition(by_hash(grouping.stratum_hash)) | Map(splits.quotas, shares)
        assigned = (units, quotas) | JoinBack(splits.assign_units, shares)
        return (partitions, assigned) | JoinBack(splits.assign_rows, shares, columns=_IDENTITY)


class Balance(beam.PTransform):
    """(partitions, the Classes) to partitions of `rows.RANKED`, each row with its label, copies and final fate."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def expand(self, inputs: PCollections) -> beam.PCollection:
        partitions, decided = inputs[0], AsSingleton(inputs[1])
        labelled = partitions | Amend(classes.label, decided, columns=_CLASSES)
        counts = labelled | Summarise(order.count_strata, decided, columns=_CLASSES)
        offsets = counts | Repartition(by_hash(grouping.stratum_hash)) | Map(grouping.offsets)
        return (labelled, offsets) | JoinBack(order.rank, self._seed, columns=_RANK)
