"""What a check yields: an anomaly whose severity --fail-on and --accept have yet to decide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from shardwright.format.manifest import Anomaly
from shardwright.options.validation import CheckOptions
from shardwright.validation.statistics.summary import ImageRow


@dataclass(frozen=True)
class UngradedAnomaly:
    kind: str
    message: str
    count: int = 0
    examples: Sequence[list[ImageRow]] = ()  # the report shows the images of each list side by side
    blocks: bool = False  # when the user names the kind in neither --fail-on nor --accept
    overridable: bool = True  # whether those two options can change `blocks`
    keys: Sequence[str] = ()  # further examples, which have no image to show

    def graded(self, options: CheckOptions | None = None) -> Anomaly:
        blocks = self.blocks
        if options and self.overridable:
            blocks = self.kind in options.fail_on or (blocks and self.kind not in options.accept)
        keys = [*(image.key for images in self.examples for image in images), *self.keys]
        severity: Literal["error", "warning"] = "error" if blocks else "warning"
        return Anomaly(kind=self.kind, severity=severity, message=self.message, count=self.count, examples=keys)
