"""Validate: measuring what a build would write, and deciding whether it may be published."""

import pickle
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton

from shardwright.stages import validate
from shardwright.stages.previous import Previous
from shardwright.stages.staging import Preparer
from shardwright.transforms.findings import Find
from shardwright.transforms.tables.coder import TableCoder
from shardwright.transforms.tables.exchange import Merge
from shardwright.transforms.tables.maps import FlatMap, Map, PCollections
from shardwright.validation.options import ValidationOptions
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


class Validate(beam.PTransform):
    """`Planned` to (one Verdict, each partition's findings). Without options, as in a dry run, nothing is checked."""

    def __init__(self, options: ValidationOptions | None, previous: Previous, preparer: Preparer) -> None:
        self._options, self._previous, self._preparer = options, previous, preparer

    def expand(self, plan: PCollections) -> PCollections:
        options, previous = self._options, self._previous
        if options is None:
            return plan.draft | Map(validate.unchecked, output=Verdict), ()
        own = plan.rows | FlatMap(validate.survey_partition, AsSingleton(plan.draft), options, previous, output=Summary)
        compared, counted, findings = plan | Find(options, previous, self._preparer.output)
        merged = (AsIter(part | f"Merge {i}" >> Merge(merge)) for i, part in enumerate((own, compared, counted)))
        verdict = plan.draft | Map(validate.judge, options, previous, self._preparer, *merged, output=Verdict)
        return verdict, (findings,)
