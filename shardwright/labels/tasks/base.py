"""What every task answers: which features it adds, and how they are stratified, moved, checked and drawn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from PIL import Image

from shardwright.errors import ShardwrightError
from shardwright.format.feature import Feature
from shardwright.labels.annotation import Annotation, Fault
from shardwright.labels.geometry import Geometry

Values = Mapping[str, Any]  # by feature, in the forms that `features.decode` gives
Name = Callable[[str], str | None]  # a source's label to its class, or None if the list of classes has none for it


@dataclass(frozen=True)
class Placed:
    """An annotation on the stored image. In `values`, a class is its place in `classes`."""

    values: Values = field(default_factory=dict)
    classes: Sequence[str] | None = None  # sorted; None in a task that has no set of classes for an image
    amounts: Sequence[int] | None = None  # of each class, in the task's `unit`
    target: float | None = None  # a number to stratify by
    faults: Sequence[Fault] = ()


@dataclass(frozen=True)
class Task(ABC):
    name: ClassVar[str]
    # What an image is stratified by, which also says how it can be balanced: by its class, by the rarest of its
    # classes, or by the quantile of its number.
    strata: ClassVar[Literal["class", "rarest", "quantile"]]
    unit: ClassVar[str] = "images"  # what is counted by class
    spatial: ClassVar[bool] = False  # its annotations have places in the image
    relabels: ClassVar[bool] = False  # `relabelled` has a meaning for its annotations

    @property
    @abstractmethod
    def features(self) -> dict[str, Feature]:
        """Readers parse and move them by their kinds."""

    @abstractmethod
    def place(self, annotation: Annotation, geometry: Geometry, name: Name) -> Placed:
        """Checks the annotation, and moves it as its image was moved. Raises Unreadable if the two cannot be used."""

    @abstractmethod
    def caption(self, values: Values, classes: Sequence[str]) -> str:
        """A few words on a record."""

    def relabelled(self, annotation: Annotation, labels: Sequence[str]) -> Annotation:
        """The annotation with the classes that a line of --relabel names. Raises ShardwrightError if it cannot be."""
        raise ShardwrightError(f"--relabel cannot change an annotation of the task {self.name}.")

    def gist(self, values: Values) -> Values:
        """The values without what two exports of one annotation may differ in."""
        return values

    def draw(self, image: Image.Image, values: Values, classes: Sequence[str]) -> Image.Image:
        """The stored image, at any scale, with the annotations on it."""
        return image


def still_numbered(annotation: Annotation, labels: Sequence[str]) -> bool:
    """Whether the labels that replace the annotation's own are label ids, as its own were."""
    return annotation.numbered and all(label.isdecimal() for label in labels)


def unnamed(label: str, what: str) -> Fault:
    return Fault("unknown_class", f"class {label} is beyond the list of classes, so {what}")
