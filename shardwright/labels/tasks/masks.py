"""`masks`: a class for each pixel."""

from shardwright.format.feature import Feature
from shardwright.labels.tasks.base import Task


class ClassMasks(Task):
    name = "masks"
    strata = "rarest"
    unit = "pixels"

    def own_features(self) -> dict[str, Feature]:
        return {"mask": Feature(kind="class_mask")}
