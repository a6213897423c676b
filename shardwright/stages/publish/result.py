"""What a build reports, and leaves as runs/<id>/result.json."""

from collections.abc import Sequence
from typing import Any, Literal

from shardwright.errors import printable
from shardwright.format.document import Document
from shardwright.format.manifest import Anomaly

Status = Literal["published", "unchanged", "blocked", "planned", "submitted"]


class BuildResult(Document):
    """The outcome of a build. A dry run is `planned` or `unchanged`, and counts what a real one would do."""

    status: Status
    version: int | None = None  # the current one, afterwards
    found: int = 0  # inputs, whatever their fate
    decoded: int = 0  # images that this run decoded, or tried to
    decoded_because: list[str] = []  # what has changed, if the previous version's images could not be reused
    recipe_changes: list[str] = []  # how the source and the recipe differ from the previous version's
    rejected: int = 0
    written: int = 0  # records in the version, with oversampled copies
    report: str | None = None
    anomalies: list[Anomaly] = []
    fates: dict[str, int] = {}  # inputs by fate
    splits: dict[str, int] = {}  # records by split
    # Under --keep-shards, for a version that is published or planned.
    kept_shards: int | None = None
    new_shards: int | None = None
    damaged_shards: list[str] = []  # of the previous version; their records are written again
    reshuffled_because: str | None = None

    def __str__(self) -> str:
        return "\n".join([*changes_said(self.recipe_changes), summary(self, self.status == "planned")])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """What IPython and notebooks show."""
        printer.text(str(self))


def changes_said(changes: Sequence[str]) -> list[str]:
    """The lines with which a build begins when its recipe is not the previous version's."""
    heading = ["The recipe differs from the current version's:"] if changes else []
    return [*heading, *(f"  {printable(change)}" for change in changes)]


def anomalies_said(anomalies: Sequence[Anomaly]) -> list[str]:
    """Each with its causes. A command that several share stands once, after the last of them."""
    lines = []
    for at, anomaly in enumerate(anomalies):
        new = "(new) " if anomaly.new and anomaly.severity == "warning" else ""
        lines.append(f"  {anomaly.severity:8} {anomaly.kind}: {new}{anomaly.message}")
        lines += [f"             {cause}" for cause in anomaly.causes]
        if anomaly.fix and anomaly.fix not in (later.fix for later in anomalies[at + 1 :]):
            lines.append(f"  {anomaly.fix_title:8} {anomaly.fix}")
    return list(map(printable, lines))


def summary(result: BuildResult, dry_run: bool) -> str:
    if result.status == "submitted":
        return "The job is handed over. It publishes by itself, and `shardwright status` tells how it ended."
    headline = {
        "published": f"Published version {result.version}.",
        "unchanged": f"Unchanged: version {result.version} is up to date.",
        "blocked": "Blocked by validation: nothing was published.",
        "planned": f"Dry run: version {(result.version or 0) + 1} would be written, if its images pass the checks.",
    }[result.status]
    fates = ", ".join(f"{count:,} {fate.replace('_', ' ')}" for fate, count in result.fates.items() if count)
    reason = f", none reused: {printable('; '.join(result.decoded_because))}" if result.decoded_because else ""
    lines = [
        headline,
        f"  inputs   {result.found:,}: {fates}",
        f"  {'to read' if dry_run else 'decoded'}  {result.decoded:,}{reason}",
        f"  records  {', '.join(f'{split} {count:,}' for split, count in result.splits.items()) or 'none'}",
    ]
    if result.kept_shards is not None:
        reshuffled = f". Everything is reshuffled: {result.reshuffled_because}" if result.reshuffled_because else ""
        lines.append(f"  shards   {result.kept_shards:,} kept, {result.new_shards:,} new{reshuffled}")
    if damaged := result.damaged_shards:
        which = damaged[0] + (f" and {len(damaged) - 1:,} more" if damaged[1:] else "")
        lines.append(f"  damaged  {which} of the previous version. Its records are written again.")
        lines.append("           Earlier versions may share the damage: run `shardwright verify` after a rollback.")
    lines += anomalies_said(result.anomalies)
    if result.report:
        lines.append(f"  report   {result.report}")
    return "\n".join(lines)
