"""What the plan hands to validation, and what comes back."""

from dataclasses import dataclass, field

from shardwright.format.manifest import Anomaly, Manifest


@dataclass(frozen=True)
class Draft:
    """The version that a build would publish."""

    manifest: Manifest  # whole, but for shards, index, reports and anomalies
    pictures: dict[str, list[int]]  # by split and label: before balancing, after rejects and duplicates
    warnings: list[Anomaly]  # from the source and the plan: of the kinds `layout`, `split` and `balance`
    unchanged: bool  # the previous version holds exactly this


@dataclass(frozen=True)
class Findings:
    anomalies: list[Anomaly]  # the draft's warnings among them, each with its final severity
    files: dict[str, bytes] = field(default_factory=dict)  # the report and the protos, by file name

    @property
    def blocked(self) -> bool:
        return any(anomaly.severity == "error" for anomaly in self.anomalies)
