"""The last gate: no image that was ever held out is in train. planning/recall/ has marked those images."""

from collections.abc import Iterator

from shardwright.validation.checks.content import Evidence
from shardwright.validation.checks.ungraded import UngradedAnomaly
from shardwright.validation.wording import counted


def held_out(evidence: Evidence) -> Iterator[UngradedAnomaly]:
    if count := evidence.summary.counts["held_out"]:
        message = (
            f"{counted(count, 'image that was', 'images that were')} held out in an earlier version, as the same file "
            "or as a copy, would be in train. Scores on the held-out splits of that version would then flatter. "
            "Move them back or exclude them, or add --accept held_out if this is meant."
        )
        yield UngradedAnomaly("held_out", message, count, evidence.summary.examples("held_out"), blocks=True)
