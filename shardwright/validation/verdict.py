"""The plan gives a Draft; validation gives back a Verdict, which holds Anomalies."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from shardwright import storage
from shardwright.format.manifest import Anomaly, Manifest
from shardwright.options.validation import CHANGE_KINDS, KINDS, CheckOptions
from shardwright.planning.draft import Draft
from shardwright.validation.options import ValidationOptions, same_options

if TYPE_CHECKING:
    from shardwright.validation.statistics.summary import ImageRow, Summary


@dataclass(frozen=True)
class Verdict:
    anomalies: list[Anomaly]  # the draft's warnings among them, each with its final severity
    files: dict[str, bytes] = field(default_factory=dict)  # the report, the statistics and the protos, by file name

    @property
    def blocked(self) -> bool:
        return any(anomaly.severity == "error" for anomaly in self.anomalies)


def settled(draft: Draft, parent: Manifest | None) -> bool:
    """Whether the previous version holds the same and was judged by the same rules, so that no check need run."""
    if not (draft.unchanged and parent and parent.findings):
        return False
    # A key of --reviewed that matches nothing changes no row, so only the checks can tell that the file has changed.
    reviewed = any(manifest.recipe.get("reviewed") for manifest in (parent, draft.manifest))
    return not reviewed and same_options(CheckOptions, parent, draft.manifest)


def repeated(parent: Manifest) -> Verdict:
    """The verdict of a settled build: the previous one, less its anomalies about a change, since nothing changed."""
    return Verdict([anomaly for anomaly in parent.anomalies if anomaly.kind not in CHANGE_KINDS])


def judge(
    summary: "Summary",
    draft: Draft,
    options: ValidationOptions,
    output: str,
    parent: Manifest | None,
    parent_folder: str | None,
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
    if parent and parent_folder:
        change = checks.changes.Change(parent, draft.manifest, describe.read(parent_folder), statistics, options)
        found += [anomaly for check in checks.CHANGE_CHECKS for anomaly in check(change)]
    statistics["unchecked"] = checks.unchecked.reasons(evidence, change)
    found += checks.unchecked.asked_for(statistics["unchecked"], options)
    graded = [(anomaly.graded(options), anomaly.examples) for anomaly in found]
    # Errors come first, then the order of KINDS. A kind that is not listed there comes last.
    graded.sort(key=lambda pair: (pair[0].severity != "error", (*KINDS, pair[0].kind).index(pair[0].kind)))

    examples = {image for anomaly in found for images in anomaly.examples for image in images}
    drawn = drawing.Drawing.of(draft.manifest.task, draft.manifest.annotations, draft.manifest.classes)
    thumbnails |= uncropped(examples) if uncropped and not drawn else {}
    thumbnails |= pixels.load(output, shown=examples.difference(thumbnails), drawing=drawn)[1]
    rejects = [image for (image,) in summary.examples("rejected")]
    blocked = any(anomaly.severity == "error" for anomaly, _ in graded)
    listing = f"shardwright findings {shlex.quote(output)} " + (
        f"--run {draft.manifest.id}" if blocked else f"--version {draft.manifest.release}"
    )
    name = storage.name(output)
    report = model.Report(name, draft.manifest, statistics, graded, gallery, thumbnails, rejects, listing)
    return Verdict([anomaly for anomaly, _ in graded], files.render(report))
