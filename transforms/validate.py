"""Measures what a build would write, and decides whether it may be published."""

import itertools
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton, TaggedOutput

from shardwright.format.splits import TRAIN
from shardwright.planning.draft import Draft
from shardwright.stages.run import Run
from shardwright.transforms.tables import WINDOW, PlainDoFn, Rows, Several, Step, TableCoder
from shardwright.transforms.tables.exchange import Meet, by_column
from shardwright.validation import verdict
from shardwright.validation.options import ValidationOptions
from shardwright.validation.statistics import copies, survey
from shardwright.validation.statistics.summary import Summary, merge
from shardwright.validation.verdict import Verdict


class _SummaryCoder(beam.coders.Coder):
    """A summary's tables have rows for each class, so they go as all tables do: compressed, or into the spool."""

    def encode(self, summary: Summary) -> bytes:
        tables = {name: TableCoder().encode(table) for name, table in summary.tables.items()}
        return pickle.dumps(vars(summary) | {"tables": tables})

    def decode(self, data: bytes) -> Summary:
        fields = pickle.loads(data)
        return Summary(**fields | {"tables": {name: TableCoder().decode(t) for name, t in fields["tables"].items()}})

    def estimate_size(self, summary: Summary) -> int:
        return sum(map(TableCoder().estimate_size, summary.tables.values()))

    def to_type_hint(self) -> Any:
        return Summary


beam.coders.registry.register_coder(Summary, _SummaryCoder)


class _Survey(PlainDoFn):
    """A partition's summary, and under the tag `copies` the rows that other partitions must see."""

    def process(self, table: Any, draft: Draft, run: Run, window: Any = WINDOW) -> Iterator[Any]:
        if verdict.settled(draft, run.parent):
            return
        scope = survey.Scope.of(draft.manifest, run.recipe.seed)
        table = survey.in_sample_order(table, scope.seed)
        yield survey.survey(table, scope)
        splits = draft.manifest.splits
        if sent := copies.candidates(table, scope.scale, search=TRAIN in splits and len(splits) > 1):
            yield TaggedOutput("copies", sent)


def _judge(draft: Draft, own: Iterable[Summary], compared: Iterable[Summary], run: Run) -> Verdict:
    if run.parent and verdict.settled(draft, run.parent):
        return verdict.repeated(run.parent)
    summary = merge(itertools.chain(own, compared))
    return verdict.judge(summary, draft, run.recipe.part(ValidationOptions), run.output, run.parent, run.parent_folder)


class Validate(beam.PTransform):
    """(planned partitions, the draft) -> one Verdict."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def expand(self, inputs: Several) -> beam.PCollection:
        planned, draft = inputs
        surveying = beam.ParDo(_Survey(), AsSingleton(draft), self._run)
        own, sent = planned | "Survey" >> surveying.with_outputs("copies", main="summaries")
        own.element_type, sent.element_type = Summary, Rows
        compared = (sent,) | Meet([(by_column, "destination")], copies.compare)
        compared.element_type = Summary
        return draft | Step(_judge, AsIter(own), AsIter(compared), self._run, output=Verdict)
