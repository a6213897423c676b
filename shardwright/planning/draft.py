"""What the plan hands to validation."""

from dataclasses import dataclass

from shardwright.format.manifest import Anomaly, Manifest


@dataclass(frozen=True)
class Draft:
    """The version that a build would publish."""

    manifest: Manifest  # whole, but for shards, index, reports and anomalies
    pictures: dict[str, list[int]]  # by split and label: before balancing, after rejects and duplicates
    warnings: list[Anomaly]  # from the source and the plan: of the kinds `layout`, `split` and `balance`
    unchanged: bool  # the previous version holds exactly this
