"""Running the checks of validation/ on a build's rows."""

import itertools
from collections.abc import Iterable, Iterator

import pyarrow as pa

from shardwright.format.splits import TRAIN
from shardwright.planning.draft import Draft
from shardwright.stages.previous import Previous
from shardwright.validation import verdict
from shardwright.validation.options import ValidationOptions
from shardwright.validation.statistics import copies, survey
from shardwright.validation.statistics.summary import Summary, merge
from shardwright.validation.verdict import Verdict


def unchecked(draft: Draft) -> Verdict:
    return Verdict(draft.warnings)


def survey_partition(
    table: pa.Table, draft: Draft, options: ValidationOptions, previous: Previous
) -> Iterator[tuple[Summary, pa.Table]]:
    """The partition's summary, and its rows that may be copies of rows elsewhere. Nothing if no check need run."""
    if not verdict.settled(draft, previous.manifest()):
        scope, splits = survey.Scope.of(draft.manifest, options.seed), draft.manifest.splits
        table = survey.in_sample_order(table, scope.seed)
        candidates = copies.candidates(table, scope.scale, search=TRAIN in splits and len(splits) > 1)
        yield survey.survey(table, scope), candidates or pa.table({})


def judge(
    draft: Draft, own: Iterable[Summary], compared: Iterable[Summary], options: ValidationOptions, previous: Previous
) -> Verdict:
    manifest = previous.manifest()
    if manifest and verdict.settled(draft, manifest):
        return verdict.repeated(manifest)
    return verdict.judge(
        merge(itertools.chain(own, compared)), draft, options, previous.root, manifest, previous.folder
    )
