"""`regression`: a number for an image."""

import math
from collections.abc import Sequence

import numpy as np

from shardwright.format.feature import Feature
from shardwright.images.reject import Unreadable
from shardwright.labels.annotation import Annotation
from shardwright.labels.geometry import Geometry
from shardwright.labels.tasks.base import Name, Placed, Task, Values


class Regression(Task):
    name, strata = "regression", "quantile"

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

    def caption(self, values: Values, classes: Sequence[str]) -> str:
        return "" if math.isnan(values["target"]) else f"{values['target']:g}"
