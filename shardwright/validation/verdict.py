"""The plan gives a Draft; validation gives back a Verdict, which holds Anomalies."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from shardwright import storage
from shardwright.format.manifest import Anomaly, Manifest
from shardwright.options.commands import Invocation
from shardwright.options.validation import CHANGE_KINDS, KINDS, CheckOptions
from shardwright.planning.draft import Draft
from shardwright.validation import advice
from shardwright.validation.options import ValidationOptions, same_options

if TYPE_CHECKING:
    from shardwright.validation.statistics.summary import ImageRow, Summary


_PLAN_KINDS = ("layout", "split", "balance")  # of a draft's warnings


class Parent(NamedTuple):
    """The previous version."""

    manifest: Manifest
    folder: str
    abandoned: Sequence[str] = ()  # how the new recipe is again that of a version that was rolled back


@dataclass(frozen=True)
class Verdict:
    anomalies: list[Anomaly]  # the draft's warnings among them, each with its final severity
    files: dict[str, bytes] = field(default_factory=dict)  # the report, the statistics and the protos, by file name
    peaks: dict[str, int] = field(default_factory=dict)  # for the manifest

    @property
    def blocked(self) -> bool:
        return any(anomaly.severity == "error" for anomaly in self.anomalies)


def settled(draft: Draft, parent: Manifest | None) -> bool:
    """Whether the previous version holds the same and was judged by the same rules, so that no check need run."""
    if not (draft.unchanged and parent and parent.findings):
        return False
    # A key of --reviewed that matches nothing changes no row, so only the checks can tell that the file has changed.
    reviewed = any(manifest.recipe.get("reviewed") for manifest in (parent, draft.manifest))
    warned = {anomaly.message for anomaly in parent.anomalies if anomaly.kind in _PLAN_KINDS}
    same_warnings = warned == {warning.message for warning in draft.warnings}
    return not reviewed and same_warnings and same_options(CheckOptions.model_fields, parent, draft.manifest)


def repeated(parent: Manifest, invocation: Invocation | None) -> Verdict:
    """The verdict of a settled build: the previous one, less its anomalies about a change, since nothing changed."""
    lasting = [anomaly for anomaly in parent.anomalies if anomaly.kind not in CHANGE_KINDS]
    return Verdict(advice.for_warnings([a.model_copy(update={"new": False}) for a in lasting], parent, invocation))


def judge(
    summary: "Summary",
    draft: Draft,
    options: ValidationOptions,
    output: str,
    parent: Parent | None,
    invocation: Invocation | None = None,
    uncropped: "Callable[[set[ImageRow]], dict[ImageRow, bytes]] | None" = None,
) -> Verdict:
    """Computes the statistics from the merged summary, runs every check, grades the anomalies and draws the report."""
    # Imported here, so that a process that only reads a Verdict loads no image library, protobuf or Jinja.
    from shardwright.validation import checks
    from shardwright.validation.report import files, model
    from shardwright.validation.statistics import describe, distribution, drawing, pixels, sampled

    distributions = distribution.by_measure(summary.tables.get("bins"))
    statistics = describe.describe(summary, draft, distributions)
    gallery, thumbnails = sampled.add_to(statistics, summary, draft.manifest, output, options.seed)

    evidence = checks.content.Evidence(draft, options, summary, distributions, statistics, gallery)
    found = [anomaly for check in checks.CONTENT_CHECKS for anomaly in check(evidence)]
    change = None
    if parent:
        before = describe.read(parent.folder)
        known = options, summary, draft.corrected, parent.abandoned
        change = checks.change.Change(parent.manifest, draft.manifest, before, statistics, *known)
        found += [] if draft.unchanged else [anomaly for check in checks.CHANGE_CHECKS for anomaly in check(change)]
    statistics["unchecked"] = checks.unchecked.reasons(evidence, change)
    found += checks.unchecked.asked_for(statistics["unchecked"], options)
    # Errors come first, then the order of KINDS. A kind that is not listed there comes last.
    found.sort(key=lambda anomaly: (not anomaly.is_error(options), (*KINDS, anomaly.kind).index(anomaly.kind)))
    anomalies = [anomaly.graded(options) for anomaly in found]
    anomalies = [a.model_copy(update={"new": advice.is_new(a, parent.manifest)}) if parent else a for a in anomalies]
    if blocked := any(anomaly.severity == "error" for anomaly in anomalies):
        anomalies = advice.for_errors(anomalies, [anomaly.remedy for anomaly in found], draft.manifest, invocation)
    else:
        anomalies = advice.for_warnings(anomalies, draft.manifest, invocation)
    graded = [(anomaly, ungraded.examples) for anomaly, ungraded in zip(anomalies, found, strict=True)]

    examples = {image for anomaly in found for images in anomaly.examples for image in images}
    drawn = drawing.Drawing.of(draft.manifest.task, draft.manifest.annotations, draft.manifest.classes)
    thumbnails |= uncropped(examples) if uncropped and not drawn else {}
    thumbnails |= pixels.load(output, shown=examples.difference(thumbnails), drawing=drawn)[1]
    rejects = [image for (image,) in summary.examples("rejected")]
    listing = f"shardwright findings {shlex.quote(output)} " + (
        f"--run {draft.manifest.id}" if blocked else f"--version {draft.manifest.release}"
    )
    name = storage.name(output)
    report = model.Report(name, draft.manifest, statistics, graded, gallery, thumbnails, rejects, listing)
    return Verdict(anomalies, files.render(report), checks.shrink.peaks(change) if change else {})
