"""Leaving a run's seal, for a later build that may be given the same."""

from collections.abc import Iterable

from shardwright.planning.draft import Draft
from shardwright.stages.publish.result import BuildResult
from shardwright.stages.run import seals
from shardwright.stages.run.output import Output
from shardwright.stages.run.previous import Previous
from shardwright.validation import verdict


def leave(
    result: BuildResult,
    draft: Draft,
    settings: str,
    listing: Iterable[seals.Listing],
    output: Output,
    previous: Previous,
) -> None:
    """Only where the next run would repeat the version's own verdict. A warning of the plan may hold for one run."""
    parent, merged = previous.manifest(), seals.merge(listing)
    if not (draft.settled and result.version) or merged is None:
        return
    if result.status == "published" and not draft.warnings:
        version = output.run_id
    elif result.status == "unchanged" and parent and verdict.is_known(draft, parent):
        version = parent.id
    else:
        return
    seals.write(
        seals.Seal(settings=settings, version=version, release=result.version, listing=merged.hex()), output.run_folder
    )
