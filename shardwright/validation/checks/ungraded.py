"""What a check yields: an anomaly whose severity --fail-on and --accept have yet to decide."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shardwright.format.manifest import Anomaly
from shardwright.options.validation import CheckOptions
from shardwright.validation.statistics.summary import ImageRow

_CAUSES = 5


@dataclass(frozen=True)
class UngradedAnomaly:
    kind: str
    message: str
    count: int = 0
    examples: Sequence[list[ImageRow]] = ()  # the report shows the images of each list side by side
    blocks: bool = False  # when the user names the kind in neither --fail-on nor --accept
    overridable: bool = True  # whether those two options can change `blocks`
    keys: Sequence[str] = ()  # further examples, which have no image to show
    causes: Sequence[str] = ()  # the first files, each with what is wrong; by default the examples' keys
    remedy: Mapping[str, Any] | None = None  # the options that mend an error, where its kind does not tell

    def is_error(self, options: CheckOptions | None = None) -> bool:
        if options and self.overridable:
            return self.kind in options.fail_on or (self.blocks and self.kind not in options.accept)
        return self.blocks

    def graded(self, options: CheckOptions | None = None) -> Anomaly:
        keys = [*(image.key for images in self.examples for image in images), *self.keys]
        warning = Anomaly(kind=self.kind, severity="warning", message=self.message, count=self.count, examples=keys)
        if not self.is_error(options):
            return warning
        causes = self.causes or [*(" and ".join(image.key for image in images) for images in self.examples), *self.keys]
        return Anomaly.model_validate(dict(warning) | {"severity": "error", "causes": list(causes[:_CAUSES])})
