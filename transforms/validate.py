"""Measures what a build would write, and decides whether it may be published."""

import apache_beam as beam

from shardwright.building.run import Run
from shardwright.draft import Draft, Findings
from shardwright.manifest import Anomaly
from shardwright.transforms.tables import Step


def _judge(draft: Draft, run: Run) -> Findings:
    fates = draft.manifest.fates
    rejected = fates.get("rejected", 0)
    read = sum(fates.values()) - fates.get("skipped", 0) - fates.get("excluded", 0)
    anomalies = list(draft.warnings)
    if rejected or not draft.manifest.splits:
        blocks = rejected > run.recipe.max_rejected * read or not draft.manifest.splits
        message = f"{rejected:,} of {read:,} inputs are unreadable."
        anomalies.append(Anomaly(kind="rejected", severity="error" if blocks else "warning", message=message))
    return Findings(anomalies, {"report.html": "\n".join(a.kind for a in anomalies).encode()})


class Validate(beam.PTransform):
    """(planned partitions, the draft) -> one Findings."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def expand(self, inputs: tuple[beam.PCollection, beam.PCollection]) -> beam.PCollection:
        _, draft = inputs
        return draft | Step(_judge, self._run, output=Findings)
