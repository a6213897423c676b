"""`regression`: a number for an image."""

import math
from collections.abc import Sequence
from dataclasses import replace

from shardwright.errors import ShardwrightError
from shardwright.format.feature import Feature
from shardwright.labels.annotation import Annotation
from shardwright.labels.kind import Name
from shardwright.labels.tasks.base import Task


class Regression(Task):
    name = "regression"
    strata = "quantile"
    relabels = True

    def own_features(self) -> dict[str, Feature]:
        return {"target": Feature(kind="number")}

    def relabelled(self, annotation: Annotation, labels: Sequence[str], name: Name) -> Annotation:
        try:
            (target,) = map(float, labels)
        except ValueError:
            target = math.nan
        if not math.isfinite(target):
            raise ShardwrightError(f"--relabel gives {', '.join(labels)!r} as a target, which must be one number.")
        return replace(annotation, target=target)
