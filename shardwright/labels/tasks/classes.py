"""`classes`: one class for an image, which the feature `label` holds."""

from collections.abc import Sequence

from shardwright.format.feature import Feature
from shardwright.format.manifest import CLASSES
from shardwright.labels.annotation import Annotation
from shardwright.labels.geometry import Geometry
from shardwright.labels.tasks.base import Name, Placed, Task, Values


class SingleClass(Task):
    name, strata = CLASSES, "class"

    @property
    def features(self) -> dict[str, Feature]:
        return {}

    def place(self, annotation: Annotation, geometry: Geometry, name: Name) -> Placed:
        return Placed()

    def caption(self, values: Values, classes: Sequence[str]) -> str:
        return classes[values["label"]] if values.get("label", -1) >= 0 else ""
