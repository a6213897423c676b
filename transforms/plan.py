"""The stages of the plan. Each takes partitions of rows and gives them back with more decided."""

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton

from shardwright.history.draws import Past
from shardwright.options.plan import BalanceOptions
from shardwright.planning import classes, duplicates, grouping, order, splits
from shardwright.stages import memory
from shardwright.stages.run import Run
from shardwright.stages.select import Naming
from shardwright.transforms.reuse import Memory
from shardwright.transforms.tables import Step
from shardwright.transforms.tables.exchange import Consult, Meet, Regroup, Total, by_column, by_topic


class Dedupe(beam.PTransform):
    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        return partitions | Consult(duplicates.ask, duplicates.by_picture, Step(duplicates.answer), duplicates.apply)


class AssignSplits(beam.PTransform):
    def __init__(self, shares: splits.Shares, memory: Memory | None = None) -> None:
        self._shares, self._memory = shares, memory

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        shares = self._shares
        quotas = Step(splits.answer_classes, shares)
        place_units = Consult(splits.ask_classes, grouping.by_stratum, quotas, splits.apply_classes, shares)
        if self._memory is None:
            return partitions | Consult(splits.ask_units, splits.by_unit, place_units, splits.apply_units, shares)
        # The same exchange, with the remembered members among the questions.
        present = partitions | Step(splits.ask_as_partition, shares)
        absent = self._memory.tables | Step(splits.absent_units, shares)
        units = (present, absent) | beam.Flatten() | Regroup(by_topic, splits.by_unit, self._memory.parts)
        back = [(by_column, "part"), (by_column, "asker")]
        return (partitions, units | place_units) | Meet(back, splits.apply_units, shares)


def _decide(census: pa.Table, naming: Naming, run: Run, past: Past) -> classes.Classes:
    recipe, parent = run.recipe, run.parent
    rules = classes.ClassRules(
        declared=naming.declared,
        binding=naming.binding,
        previous=tuple(parent.classes) if parent else (),
        previous_splits=tuple(memory.class_splits(run, past).items()),
        min_per_class=recipe.min_per_class,
        shares=splits.Shares.of(recipe),
        by_class=recipe.split_by == "class",
    )
    with run.guard():
        return classes.decide(census, rules, recipe.part(BalanceOptions))


class CountClasses(beam.PTransform):
    """Partitions to one `Classes`."""

    def __init__(self, naming: Naming, run: Run, past: Past) -> None:
        self._naming, self._run, self._past = naming, run, past

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        counts = partitions | Step(classes.count)
        return counts | Total(
            classes.merge_counts, _decide, self._naming, self._run, self._past, output=classes.Classes
        )


class Balance(beam.PTransform):
    """Gives each row its label, its rank in its class, its number of records and its final fate."""

    def __init__(self, counted: beam.PCollection, seed: int) -> None:
        self._counted, self._seed = counted, seed

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        counted, offsets = AsSingleton(self._counted), Step(grouping.offsets)
        rank = Consult(order.ask_ranks, grouping.by_stratum, offsets, order.apply_ranks, counted, self._seed)
        return partitions | Step(classes.label, counted) | rank
