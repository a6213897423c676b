"""What the plan hands to validation."""

from dataclasses import dataclass, field

from shardwright.format.manifest import Anomaly, Manifest
from shardwright.planning.keeping import Kept
from shardwright.planning.order import Sharding


@dataclass(frozen=True)
class Draft:
    """The version that a build would publish."""

    manifest: Manifest  # whole, but for shards, index, reports and anomalies
    images: dict[str, list[int]]  # by split and label: before balancing, after rejects and duplicates
    warnings: list[Anomaly]  # from the source and the plan: of the kinds `layout`, `split` and `balance`
    unchanged: bool  # the previous version holds exactly this
    sharding: Sharding = field(default_factory=lambda: Sharding({}, {}, {}))
    decoded: int = 0  # images that this run has decoded so far
    to_restore: int = 0  # images to be written whose payloads are stored nowhere
    payload_bytes: int = 0  # to be written
    kept: Kept | None = None  # under --keep-shards
