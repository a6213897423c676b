"""Leaving a run's seal, for a later build that may be given the same."""

import contextlib
from collections.abc import Iterable

from shardwright.errors import ShardwrightError
from shardwright.format import releases
from shardwright.options.validation import CheckOptions
from shardwright.planning.draft import Draft
from shardwright.stages.publish.result import BuildResult
from shardwright.stages.run import seals
from shardwright.stages.run.output import Output
from shardwright.stages.run.previous import Previous
from shardwright.validation.options import same_options


def leave(
    result: BuildResult,
    draft: Draft,
    settings: str,
    listing: Iterable[seals.Listing],
    output: Output,
    previous: Previous,
) -> None:
    """Only where the next run's verdict is known, and its findings are the version's."""
    parent, merged = previous.manifest(), seals.merge(listing)
    if not (draft.settled and result.version) or merged is None:
        return
    if result.status == "published" and not draft.warnings:  # a warning of the plan may hold for one run alone
        version, anomalies = output.run_id, None
    elif draft.unchanged and result.status == "unchanged" and parent and parent.findings:
        if not same_options(CheckOptions.model_fields, parent, draft.manifest):
            return
        version, anomalies = parent.id, result.anomalies
    else:
        return
    with contextlib.suppress(OSError, ShardwrightError):  # the run has succeeded, and the next only takes longer
        files = seals.of_version(releases.version_folder(output.root, version))
        seal = seals.Seal(
            settings=settings,
            version=version,
            release=result.version,
            files=files,
            anomalies=anomalies,
            listing=merged.hex(),
        )
        seals.write(seal, output.run_folder)
