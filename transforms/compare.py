"""Compare: each image's labels against the previous version's, and against those that a rollback abandoned."""

from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton

from shardwright.planning.draft import Draft
from shardwright.stages.run.previous import Previous
from shardwright.stages.validate import compare
from shardwright.transforms.operations.coder import Rows
from shardwright.transforms.operations.exchange import (
    Join,
    Repartition,
    by_hash,
    counted,
    partition_count,
    redistribute,
)
from shardwright.transforms.operations.maps import Apply, Generate, PCollections
from shardwright.validation.statistics import comparison
from shardwright.validation.statistics.summary import Summary


def _counted(
    element: Any, read: Callable[..., Iterator[pa.Table]], draft: Draft, previous: Previous
) -> Iterator[pa.Table]:
    """Where nothing has changed, nothing is read."""
    count = partition_count(draft.manifest.fates.values(), previous.row_count())
    for table in () if draft.unchanged else read(element, draft, previous):
        yield counted(table, count)


class Compare(beam.PTransform):
    """`Planned` to (Summaries, findings with the `origin` of the partition that is to write them)."""

    def __init__(self, previous: Previous) -> None:
        self._previous = previous

    def expand(self, plan: PCollections) -> PCollections:
        once, known = plan.draft.pipeline | beam.Impulse(), (AsSingleton(plan.draft), self._previous)
        columns = (*comparison.COLUMNS, "partition")
        new = plan.rows | "New" >> Generate(_counted, compare.new_images, *known, columns=columns)
        files = redistribute(once | Generate(compare.index_files, *known, output=str), "Deal files")
        old = files | "Old" >> Generate(_counted, compare.old_images, *known)
        abandoned = once | "Abandoned" >> Generate(_counted, compare.abandoned_images, *known)
        by_content = by_hash(comparison.content_hash)
        new = new | Repartition(by_content)  # an exchange with one sender, for the reason that `Find` gives
        compared = (new, old, abandoned) | Join([by_content] * 3, comparison.compare, output=tuple[Summary, Rows])
        return (
            compared | "Summaries" >> Apply(lambda pair: pair[0], output=Summary),
            compared | "Rows" >> Apply(lambda pair: pair[1]),
        )
