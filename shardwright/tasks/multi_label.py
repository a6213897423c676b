"""`multi-label`: any number of classes for an image."""

from collections.abc import Sequence

import numpy as np

from shardwright.format.manifest import Feature
from shardwright.tasks.annotation import Annotation
from shardwright.tasks.base import Name, Placed, Task, Values, unnamed
from shardwright.tasks.geometry import Geometry


class MultiLabel(Task):
    name, strata = "multi-label", "rarest"

    @property
    def features(self) -> dict[str, Feature]:
        return {"labels": Feature(kind="label_set")}

    def place(self, annotation: Annotation, geometry: Geometry, name: Name) -> Placed:
        names = {label: name(label) for label in annotation.labels}
        classes = sorted(set(filter(None, names.values())))
        faults = [unnamed(label, "it is left out") for label, found in names.items() if found is None]
        return Placed({"labels": np.arange(len(classes))}, classes, [1] * len(classes), faults=faults)

    def caption(self, values: Values, classes: Sequence[str]) -> str:
        return ", ".join(classes[label] for label in values["labels"]) or "no labels"
