"""What a batch holds beside its images: `load`'s arguments for them, and each feature finished by its kind."""

import importlib
import warnings
from dataclasses import dataclass
from typing import Any, Literal, Self

import tensorflow as tf

from shardwright.errors import ShardwrightError
from shardwright.format.feature import Feature, kinds_of
from shardwright.format.targets import target
from shardwright.labels.kind import Shape
from shardwright.reader import arguments
from shardwright.reader.records import Records
from shardwright.reader.tensorflow import kinds
from shardwright.reader.tensorflow.batcher import Batch, Batcher, BatchForm, Batching
from shardwright.reader.tensorflow.trail import Trail

BoxFormat = Literal[
    "yxyx", "xyxy", "xywh", "center_xywh", "center_yxhw", "rel_yxyx", "rel_xyxy", "rel_xywh", "rel_center_xywh"
]
PadTo = Literal["dataset", "batch"]


@dataclass(frozen=True)
class Annotations:
    features: dict[str, Feature]  # those that are yielded
    batchers: dict[str, Batcher]  # of those, and of the flags that leave objects out
    form: BatchForm

    @classmethod
    def checked(
        cls,
        records: Records,
        one_hot: bool | int,
        box_format: BoxFormat,
        max_boxes: int | None,
        pad_to: PadTo,
        channels_first: bool,
        as_dict: bool,
    ) -> Self:
        arguments.one_of("pad_to", pad_to, PadTo)
        arguments.one_of("box_format", box_format, BoxFormat)
        manifest = records.version.manifest if records.version else None
        features, stored = (manifest.annotations, manifest.largest) if manifest else ({}, {})
        largest: dict[str, Shape] = dict(stored)
        if pad_to == "batch":
            largest = {name: _own_shape(features.get(name)) for name in stored}
        most_objects = [stored[kind.name][0] for kind in kinds_of(features) if kind.of_objects and kind.name in stored]
        objects = _box_count(max_boxes, max(most_objects), pad_to) if most_objects else None
        if not most_objects and (box_format != "yxyx" or max_boxes is not None):
            raise ShardwrightError("box_format= and max_boxes= are for boxes, and this data has none. Leave them out.")
        wanted = target(features)
        if one_hot and isinstance(wanted, str) and wanted in features and not features[wanted].holds_labels:
            raise ShardwrightError(f"one_hot={one_hot!r}: this data has numbers to predict, not classes. Leave it out.")

        types = {name: _batcher_type(feature) for name, feature in features.items()}
        yielded = {name: feature for name, feature in features.items() if as_dict or name in tf.nest.flatten(wanted)}
        ignore = next((name for name in features if name not in yielded and types[name].ignores_objects), None)
        depth = _depth(records, one_hot)
        form = BatchForm(wanted, largest, objects, records.classes or 0, depth, box_format, channels_first, ignore)
        parsed = [*yielded, ignore] if ignore else yielded
        return cls(yielded, {name: types[name](name, features[name], form) for name in parsed}, form)

    @property
    def largest(self) -> dict[str, Shape]:
        return self.form.largest

    @property
    def is_spatial(self) -> bool:
        return any(feature.is_spatial for feature in self.features.values())

    def specifications(self) -> dict[str, Any]:
        """For `tf.io.parse_example`."""
        return {name: each for batcher in self.batchers.values() for name, each in batcher.specifications().items()}

    def finish(self, parsed: Batch, trail: Trail | None, images: tf.Tensor) -> Batch:
        """The features as they are yielded. `trail` leads to `images`, which have their channels last."""
        batching = Batching(parsed, images, trail)
        batch = {name: self.batchers[name].finish(batching) for name in self.features}
        if (depth := self.form.one_hot) and self.form.target == "label":
            fits = tf.reduce_max(parsed["label"]) < depth  # a higher label would become zeros, as if unlabelled
            with tf.control_dependencies([tf.Assert(fits, [f"one_hot={depth} is too few for a label."])]):
                batch["label"] = tf.one_hot(parsed["label"], depth)
        return batch

    def beside_image(self, batch: Batch) -> list[Any]:
        """The target, and any weight in the shape of the target's losses, as Keras needs it."""
        wanted = self.form.target
        values = tf.nest.map_structure(batch.__getitem__, wanted)
        if "weight" not in batch:
            return [values]
        if isinstance(wanted, str) and wanted in self.batchers:
            return [values, self.batchers[wanted].weights(values, batch["weight"])]
        return [values, batch["weight"]]


def _batcher_type(feature: Feature) -> type[Batcher]:
    found: type[Batcher] = importlib.import_module(f"{kinds.__name__}.{feature.kind}").BATCHER
    return found


def _own_shape(feature: Feature | None) -> Shape:
    """With None for each length that varies. Samples that are vectors are no feature, and have one such length."""
    if feature is None:
        return [None]
    return feature.shape or ()


def _depth(records: Records, one_hot: bool | int) -> int:
    if one_hot is True and not records.classes:
        raise ShardwrightError("one_hot=True: this data lists no classes. Give their number, as in one_hot=10.")
    depth = records.classes if one_hot is True else arguments.whole("one_hot", one_hot or 0, 0, arguments.MAX_ONE_HOT)
    if depth and depth < (records.classes or 0):
        raise ShardwrightError(f"one_hot={depth}: the labels need {records.classes} classes.")
    return depth or 0


def _box_count(max_boxes: int | None, most: int, pad_to: PadTo) -> int | None:
    if max_boxes is None:
        return max(most, 1) if pad_to == "dataset" else None
    if pad_to == "batch":
        raise ShardwrightError(f"max_boxes={max_boxes!r} and pad_to='batch' both say how far to pad. Give one of them.")
    if (count := arguments.whole("max_boxes", max_boxes, 1, arguments.MAX_BOXES)) < most:
        warnings.warn(
            f"max_boxes={count}, but this dataset has up to {most:,} boxes in an image. Those beyond an image's first "
            f"{count} are left out.",
            stacklevel=5,
        )
    return count
