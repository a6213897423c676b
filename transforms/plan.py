"""Plan: duplicates, splits, label ids and balance, from the rows alone."""

from typing import NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from shardwright.planning import classes, duplicates, grouping, order, splits
from shardwright.planning.draft import Draft
from shardwright.stages import plan, totals
from shardwright.stages.plan import PlanSettings
from shardwright.stages.previous import Previous
from shardwright.transforms.tables.exchange import JoinBack, Reduce, Repartition, Summarise, by_hash
from shardwright.transforms.tables.maps import Map, PCollections


class Planned(NamedTuple):
    rows: beam.PCollection  # partitions of `rows.RANKED`
    classes: beam.PCollection  # one Classes
    draft: beam.PCollection  # one Draft


class Plan(beam.PTransform):
    """(partitions of `rows.ROW`, the memory) to `Planned`."""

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

        counts = rows | Map(classes.count)
        counted = counts | Reduce(plan.decide_classes, settings, self._previous, output=classes.Classes)
        rows = (rows, counted) | Balance(options.seed)

        sums = rows | Map(totals.of_partition, AsSingleton(counted), options.seed, output=totals.Totals)
        draft = sums | Reduce(plan.draft, AsSingleton(counted), settings, self._previous, output=Draft)
        return Planned(rows, counted, draft)


class Dedupe(beam.PTransform):
    """Gives all but one of each set of identical images the fate `duplicate`."""

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        copies = partitions | Summarise(duplicates.best_copies) | Repartition(by_hash(duplicates.pixel_hash))
        return (partitions, copies | Map(duplicates.choose)) | JoinBack(duplicates.mark)


class AssignSplits(beam.PTransform):
    """(partitions, the memory) to partitions in which every row has its `split`."""

    def __init__(self, shares: splits.Shares) -> None:
        self._shares = shares

    def expand(self, inputs: PCollections) -> beam.PCollection:
        (partitions, memory), shares, count = inputs, self._shares, None
        members = partitions | Summarise(splits.count_members, shares)
        if memory:
            members = (members, memory[0] | Map(splits.absent_members, shares)) | beam.Flatten()
            count = AsSingleton(memory[1])
        units = members | "By unit" >> Repartition(by_hash(splits.unit_hash, count))

        counts = units | Summarise(splits.count_classes, shares)
        quotas = counts | "By class" >> Repartition(by_hash(grouping.stratum_hash)) | Map(splits.quotas, shares)
        assigned = (units, quotas) | JoinBack(splits.assign_units, shares)
        return (partitions, assigned) | JoinBack(splits.assign_rows, shares)


class Balance(beam.PTransform):
    """(partitions, the Classes) to partitions of `rows.RANKED`, each row with its label, copies and final fate."""

    def __init__(self, seed: int) -> None:
        self._seed = seed

    def expand(self, inputs: PCollections) -> beam.PCollection:
        partitions, counted = inputs[0], AsSingleton(inputs[1])
        labelled = partitions | Map(classes.label, counted)
        counts = labelled | Summarise(order.count_strata) | Repartition(by_hash(grouping.stratum_hash))
        return (labelled, counts | Map(grouping.offsets)) | JoinBack(order.rank, counted, self._seed)
