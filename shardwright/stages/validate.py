"""Running the checks of validation/ on a build's rows."""

import functools
import itertools
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from shardwright.format import findings
from shardwright.planning import near_copies
from shardwright.planning.draft import Draft
from shardwright.stages import uncropped
from shardwright.stages.output import Output
from shardwright.stages.previous import Previous
from shardwright.stages.staging import Preparer
from shardwright.stages.write import Outcome, Written
from shardwright.validation import verdict
from shardwright.validation.options import ValidationOptions
from shardwright.validation.reviewed import Reviewed
from shardwright.validation.statistics import copies, survey
from shardwright.validation.statistics.examined import examine
from shardwright.validation.statistics.summary import Summary, merge
from shardwright.validation.verdict import Verdict


def unchecked(draft: Draft) -> Verdict:
    return Verdict(draft.warnings)


def searchable(table: pa.Table, draft: Draft, previous: Previous) -> Iterator[pa.Table]:
    if not verdict.settled(draft, previous.manifest()):
        yield near_copies.searchable(table)


def examine_partition(table: pa.Table, draft: Draft, previous: Previous, reviewed: Reviewed) -> Iterator[pa.Table]:
    if not verdict.settled(draft, previous.manifest()):
        yield copies.with_members(examine(table, reviewed.among(table["key"])))


def survey_partition(
    table: pa.Table, draft: Draft, options: ValidationOptions, previous: Previous
) -> Iterator[Summary]:
    """The partition's summary. Nothing if no check need run."""
    if not verdict.settled(draft, previous.manifest()):
        scope = survey.Scope.of(draft.manifest, options.seed)
        yield survey.survey(survey.in_sample_order(table, scope.seed), scope)


def judge(
    draft: Draft, options: ValidationOptions, previous: Previous, preparer: Preparer, *summaries: Iterable[Summary]
) -> Verdict:
    manifest = previous.manifest()
    if manifest and verdict.settled(draft, manifest):
        return verdict.repeated(manifest)
    summary, whole = merge(itertools.chain(*summaries)), functools.partial(uncropped.thumbnails, preparer)
    return verdict.judge(summary, draft, options, previous.root, manifest, previous.folder, whole)


def write_findings(table: pa.Table, outcome: Outcome, judged: Verdict, output: Output) -> Iterator[Written]:
    """One partition's findings go into the new version, or into the run's folder if there is none."""
    if outcome in ("published", "blocked", "unchanged"):
        partition, table = table["partition"][0].as_py(), table[1:]
        # A crop or a loss in decoding is a fault only where its check, which sees the whole dataset, says so.
        raised = pa.array([anomaly.kind for anomaly in judged.anomalies], pa.string())
        table = table.filter(pc.is_in(table["kind"], raised))
        folder = output.version_folder if outcome == "published" else output.run_folder
        yield Written(None, findings=findings.write(table, folder, partition))
