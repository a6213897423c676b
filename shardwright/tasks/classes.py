"""`classes`: one class for an image, which the feature `label` holds."""

from collections.abc import Sequence

from shardwright.format.manifest import CLASSES, Feature
from shardwright.tasks.annotation import Annotation
from shardwright.tasks.base import Name, Placed, Task, Values
from shardwright.tasks.geometry import Geometry


class SingleClass(Task):
    name, strata = CLASSES, "class"

    @property
    def features(self) -> dict[str, Feature]:
        return {}

    def place(self, annotation: Annotation, geometry: Geometry, name: Name) -> Placed:
        return Placed()

    def caption(self, values: Values, classes: Sequence[str]) -> str:
        return classes[values["label"]] if values.get("label", -1) >= 0 else ""
