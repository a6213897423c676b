"""`regression`: a number for an image."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shardwright.errors import ShardwrightError
from shardwright.format.feature import Feature
from shardwright.images.reject import Unreadable
from shardwright.labels.annotation import Annotation
from shardwright.labels.geometry import Geometry
from shardwright.labels.tasks.base import Name, Placed, Task, Values


class Regression(Task):
    name, strata = "regression", "quantile"
    relabels = True

    @property
    def features(self) -> dict[str, Feature]:
        return {"target": Feature(kind="number")}

    def place(self, annotation: Annotation, geometry: Geometry, name: Name) -> Placed:
        """An image of an unlabelled split has no target, and gets NaN."""
        if (target := annotation.target) is None:
            return Placed({"target": np.float32(math.nan)})
        if not abs(target) <= float(np.finfo(np.float32).max):
            raise Unreadable(f"bad target: {target} is no number that float32 can hold")
        return Placed({"target": np.float32(target)}, target=target)

    def relabelled(self, annotation: Annotation, labels: Sequence[str]) -> Annotation:
        try:
            (target,) = map(float, labels)
        except ValueError:
            target = math.nan
        if not math.isfinite(target):
            raise ShardwrightError(f"--relabel gives {', '.join(labels)!r} as a target, which must be one number.")
        return replace(annotation, target=target)

    def caption(self, values: Values, classes: Sequence[str]) -> str:
        return "" if math.isnan(values["target"]) else f"{values['target']:g}"
