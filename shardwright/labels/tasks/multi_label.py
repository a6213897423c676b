"""`multi-label`: any number of classes for an image."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shardwright.format.feature import Feature
from shardwright.labels.annotation import Annotation
from shardwright.labels.geometry import Geometry
from shardwright.labels.tasks.base import Name, Placed, Task, Values, still_numbered, unnamed


class MultiLabel(Task):
    name, strata = "multi-label", "rarest"
    relabels = True

    @property
    def features(self) -> dict[str, Feature]:
        return {"labels": Feature(kind="label_set")}

    def place(self, annotation: Annotation, geometry: Geometry, name: Name) -> Placed:
        names = {label: name(label) for label in annotation.labels}
        classes = sorted(set(filter(None, names.values())))
        faults = [unnamed(label, "it is left out") for label, found in names.items() if found is None]
        return Placed({"labels": np.arange(len(classes))}, classes, [1] * len(classes), faults=faults)

    def relabelled(self, annotation: Annotation, labels: Sequence[str]) -> Annotation:
        return replace(annotation, labels=list(labels), numbered=still_numbered(annotation, labels))

    def caption(self, values: Values, classes: Sequence[str]) -> str:
        return ", ".join(classes[label] for label in values["labels"]) or "no labels"
