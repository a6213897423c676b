"""`multi-label`: any number of classes for an image."""

from collections.abc import Sequence
from dataclasses import replace

from shardwright.format.feature import Feature
from shardwright.labels.annotation import Annotation
from shardwright.labels.kind import Name
from shardwright.labels.tasks.base import Task


class MultiLabel(Task):
    name = "multi-label"
    strata = "rarest"
    relabels = True

    def own_features(self) -> dict[str, Feature]:
        return {"labels": Feature(kind="label_set")}

    def relabelled(self, annotation: Annotation, labels: Sequence[str], name: Name) -> Annotation:
        return replace(annotation, labels=list(labels))
