"""Validate: measuring what a build would write, and deciding whether it may be published."""

import pickle
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton

from shardwright.stages.run.output import Output
from shardwright.stages.run.previous import Previous
from shardwright.stages.validate import checking
from shardwright.transforms.compare import Compare
from shardwright.transforms.findings import Find
from shardwright.transforms.operations.coder import TableCoder
from shardwright.transforms.operations.exchange import Merge
from shardwright.transforms.operations.maps import Apply, Generate, PCollections
from shardwright.transforms.operations.steps import loaded
from shardwright.validation.statistics import survey
from shardwright.validation.statistics.summary import Summary, merge
from shardwright.validation.verdict import Verdict


class _SummaryCoder(beam.coders.Coder):
    """A summary's tables have rows for each class, so they go as all tables do: compressed, or into the spool."""

    def encode(self, summary: Summary) -> bytes:
        tables = {name: TableCoder().encode(table) for name, table in summary.aggregates.items()}
        return pickle.dumps(vars(summary) | {"aggregates": tables})

    def decode(self, data: bytes) -> Summary:
        fields = pickle.loads(data)
        tables = {name: loaded(TableCoder().decode(table)) for name, table in fields["aggregates"].items()}
        return Summary(**fields | {"aggregates": tables})

    def estimate_size(self, summary: Summary) -> int:
        return sum(map(TableCoder().estimate_size, summary.aggregates.values()))

    def to_type_hint(self) -> Any:
        return Summary


beam.coders.registry.register_coder(Summary, _SummaryCoder)


class Validate(beam.PTransform):
    """`Planned` to (one Verdict, each partition's findings). Without checks, as in a dry run, nothing is checked."""

    def __init__(self, checks: checking.Checks | None, previous: Previous, output: Output) -> None:
        self._checks, self._previous, self._output = checks, previous, output

    def expand(self, plan: PCollections) -> PCollections:
        checks, previous = self._checks, self._previous
        if checks is None:
            return plan.draft | Apply(checking.unchecked, output=Verdict), ()
        draft, options = AsSingleton(plan.draft), checks.options
        surveying = checking.survey_partition, draft, options, previous
        summaries = [plan.rows | Generate(*surveying, columns=survey.COLUMNS, output=Summary)]
        further = [plan.draft.pipeline | beam.Impulse() | Generate(checking.unmatched_lines, draft, previous)]
        if previous.number:
            compared, changed = plan | Compare(previous)
            summaries.append(compared)
            further.append(changed)
        *found, findings = (plan, *further) | Find(options, previous, self._output)
        merged = (AsIter(part | f"Merge {i}" >> Merge(merge)) for i, part in enumerate((*summaries, *found)))
        verdict = plan.draft | Apply(checking.judge, checks, previous, *merged, output=Verdict)
        return verdict, (findings,)
