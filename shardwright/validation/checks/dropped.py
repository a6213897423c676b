"""A --drop that takes most of the images is more likely wrong about them than they are bad."""

from collections.abc import Iterator

from shardwright.options.validation import DROPPABLE
from shardwright.validation.checks.content import Evidence
from shardwright.validation.checks.ungraded import UngradedAnomaly
from shardwright.validation.wording import counted, percent


def dropped(evidence: Evidence) -> Iterator[UngradedAnomaly]:
    left_out, fates = evidence.statistics["left_out"], evidence.draft.manifest.fates
    by_kind = {kind: count for kind in DROPPABLE if (count := left_out.get(f"excluded: {kind}"))}
    count, kept = sum(by_kind.values()), fates.get("written", 0) + fates.get("balanced_out", 0)
    if count > kept > 0:  # with nothing left, `rejected` blocks
        causes = ", ".join(f"{n:,} as {kind}" for kind, n in by_kind.items())
        message = (
            f"--drop leaves out {count:,} of {counted(count + kept, 'image')} ({percent(count / (count + kept))}): "
            f"{causes}. The index gives the reason for each. If this is meant, use --accept dropped."
        )
        yield UngradedAnomaly("dropped", message, count, blocks=True)
