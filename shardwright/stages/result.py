"""What a build reports, and leaves as runs/<id>/result.json."""

from typing import Literal

from shardwright.format.manifest import Anomaly, Stored

RESULT = "result.json"

Status = Literal["published", "unchanged", "blocked", "planned", "submitted"]


class BuildResult(Stored):
    """The outcome of a build. A dry run is `planned` or `unchanged`, and counts what a real one would do."""

    status: Status
    version: int | None = None  # the current one, afterwards
    found: int = 0  # inputs, whatever their fate
    decoded: int = 0  # images that this run decoded, or tried to
    decoded_because: list[str] = []  # what has changed, if the previous version's images could not be reused
    rejected: int = 0
    written: int = 0  # records in the version, with oversampled copies
    report: str | None = None
    anomalies: list[Anomaly] = []
    fates: dict[str, int] = {}  # inputs by fate
    splits: dict[str, int] = {}  # records by split
