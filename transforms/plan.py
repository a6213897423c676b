"""The stages of the plan. Each takes partitions of rows and gives them back with more decided."""

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from shardwright.building.run import Run
from shardwright.options.plan import BalanceOptions
from shardwright.planning import classes, duplicates, grouping, order, splits
from shardwright.transforms.exchange import Consult
from shardwright.transforms.tables import Step


class Dedupe(beam.PTransform):
    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        return partitions | Consult(duplicates.ask, duplicates.by_picture, Step(duplicates.answer), duplicates.apply)


class AssignSplits(beam.PTransform):
    def __init__(self, shares: splits.Shares) -> None:
        self._shares = shares

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        shares = self._shares
        quotas = Step(splits.answer_classes, shares)
        place_units = Consult(splits.ask_classes, grouping.by_stratum, quotas, splits.apply_classes, shares)
        return partitions | Consult(splits.ask_units, splits.by_unit, place_units, splits.apply_units, shares)


def _decide(census: object, rules: classes.ClassRules, run: Run) -> classes.Classes:
    with run.guard():
        return classes.decide(census, rules, run.recipe.part(BalanceOptions))


class CountClasses(beam.PTransform):
    """Partitions to one `Classes`."""

    def __init__(self, rules: classes.ClassRules, run: Run) -> None:
        self._rules, self._run = rules, run

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        census = partitions | Step(classes.count) | beam.CombineGlobally(classes.merge_counts)
        return census | Step(_decide, self._rules, self._run, output=classes.Classes)


class Balance(beam.PTransform):
    """Gives each row its label, its rank in its class, its number of records and its final fate."""

    def __init__(self, counted: beam.PCollection, seed: int) -> None:
        self._counted, self._seed = counted, seed

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        counted, offsets = AsSingleton(self._counted), Step(grouping.offsets)
        rank = Consult(order.ask_ranks, grouping.by_stratum, offsets, order.apply_ranks, counted, self._seed)
        return partitions | Step(classes.label, counted) | rank
