"""What a batch holds beside its images: each kind of feature, from its stored lists to tensors of one shape."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

import tensorflow as tf

from shardwright.errors import ShardwrightError
from shardwright.format.feature import Feature
from shardwright.format.targets import Target, target
from shardwright.labels.annotation import VOID
from shardwright.labels.features import SHAPE
from shardwright.labels.unlabelled import NO_LABEL
from shardwright.reader import arguments
from shardwright.reader.records import Records
from shardwright.reader.tensorflow.arrays import Shape, arrays
from shardwright.reader.tensorflow.trail import Boxes, Trail

BoxFormat = Literal[
    "yxyx", "xyxy", "xywh", "center_xywh", "center_yxhw", "rel_yxyx", "rel_xyxy", "rel_xywh", "rel_center_xywh"
]
PadTo = Literal["dataset", "batch"]
Batch = dict[str, tf.Tensor]

# Of the kinds that are lists. A set of labels has a padding of its own, since -1 there marks an unlabelled record.
_PADDING = {"boxes": -1.0, "labels": -1, "label_set": -2, "flags": -1, "object_masks": ""}


@dataclass(frozen=True)
class Annotations:
    """The features to yield, and in what form."""

    features: dict[str, Feature]
    target: Target
    largest: dict[str, Shape]  # of boxes, arrays and vectors
    classes: int
    one_hot: int  # the length of a one-hot label, or 0 for label ids
    box_format: BoxFormat
    channels_first: bool
    ignore: str | None  # the flags of the objects to leave out, which is done unless the flags are yielded too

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
        manifest = records.version.manifest if records.version else None
        features, stored = (manifest.annotations, manifest.largest) if manifest else ({}, {})
        arguments.one_of("pad_to", pad_to, PadTo)
        largest: dict[str, Shape] = dict(stored)
        if pad_to == "batch":
            largest = {name: features[name].shape or () if name in features else [None] for name in stored}
        names = {feature.kind: name for name, feature in features.items()}
        arguments.one_of("box_format", box_format, BoxFormat)
        if boxes := names.get("boxes"):
            largest[boxes] = _box_count(max_boxes, stored[boxes][0], pad_to), 4
        elif box_format != "yxyx" or max_boxes is not None:
            raise ShardwrightError("box_format= and max_boxes= are for boxes, and this data has none. Leave them out.")
        if one_hot and "number" in names:
            raise ShardwrightError(f"one_hot={one_hot!r}: this data has numbers to predict, not classes. Leave it out.")
        wanted = target(features)
        yielded = {name: f for name, f in features.items() if as_dict or name in tf.nest.flatten(wanted)}
        classes, depth, ignore = records.classes or 0, _depth(records, one_hot), None if as_dict else names.get("flags")
        return cls(yielded, wanted, largest, classes, depth, box_format, channels_first, ignore)

    @property
    def is_spatial(self) -> bool:
        return any(feature.is_spatial for feature in self.features.values())

    def specifications(self) -> dict[str, Any]:
        """For `tf.io.parse_example`, which pads a list to the longest in its batch."""
        found = {}
        for name, feature in (self.features | ({self.ignore: Feature(kind="flags")} if self.ignore else {})).items():
            if feature.kind in _PADDING:
                padding, shape = _PADDING[feature.kind], [4] if feature.kind == "boxes" else []
                dtype = {float: tf.float32, int: tf.int64, str: tf.string}[type(padding)]
                found[name] = tf.io.FixedLenSequenceFeature(shape, dtype, allow_missing=True, default_value=padding)
            else:
                found[name] = tf.io.FixedLenFeature([], tf.float32 if feature.kind == "number" else tf.string)
            if feature.shape and None in feature.shape:
                found[SHAPE.format(name)] = tf.io.FixedLenFeature([len(feature.shape)], tf.int64)
        return found

    def finish(self, parsed: Batch, trail: Trail | None, images: tf.Tensor) -> Batch:
        """The features as they are yielded. `trail` leads to `images`, which have their channels last."""
        batch = dict(self._moved(parsed, trail, images)) if trail else {}
        for name, feature in self.features.items():
            if feature.kind == "label_set":
                batch[name] = _multi_hot(parsed[name], self.one_hot or self.classes)
            elif feature.kind == "array":
                shapes = parsed.get(SHAPE.format(name))
                batch[name] = arrays(parsed[name], tf.as_dtype(feature.dtype), shapes, self.largest[name])
        if self.one_hot and self.target == "label":
            fits = tf.reduce_max(parsed["label"]) < self.one_hot  # a higher label would become zeros, as if unlabelled
            with tf.control_dependencies([tf.Assert(fits, [f"one_hot={self.one_hot} is too few for a label."])]):
                batch["label"] = tf.one_hot(parsed["label"], self.one_hot)
        return batch

    def beside_image(self, batch: Batch) -> list[Any]:
        """The target, and any weight in the shape of the target's losses, as Keras needs it."""
        found = [tf.nest.map_structure(batch.__getitem__, self.target)]
        if "weight" not in batch:
            return found
        if any(feature.kind == "class_mask" for feature in self.features.values()):
            plane = found[0][:, 0] if self.channels_first else found[0][..., 0]
            return [*found, tf.ones_like(plane, tf.float32) * batch["weight"][:, None, None]]
        return [*found, batch["weight"]]

    def _moved(self, parsed: Batch, trail: Trail, images: tf.Tensor) -> Iterator[tuple[str, tf.Tensor]]:
        """The features that have places in the image, and those of the same objects."""
        size = [side or tf.shape(images)[axis] for axis, side in enumerate(images.shape[1:3], 1)]
        places = trail.places(*size) if trail.moves else None
        for name, feature in self.features.items():
            if feature.kind == "boxes":
                boxes = trail.boxes(_padded(parsed[name], -1.0))
                kept = boxes.kept & (_padded(parsed[self.ignore], -1) == 0) if self.ignore else boxes.kept
                slots = _slots(kept, self.largest[name][0])
                corners = _taken(_formatted(boxes, self.box_format, *size), slots, -1.0)
                yield name, self._blanked(corners, parsed)
        for name, feature in self.features.items():
            if feature.kind in ("labels", "flags"):
                values = _taken(parsed[name], slots, -1)
                yield name, tf.one_hot(values, self.one_hot) if self.one_hot and feature.holds_labels else values
            elif feature.kind == "object_masks":
                yield name, _masks(_taken(parsed[name], slots, ""), places, 0, images)
            elif feature.kind == "class_mask":
                mask = tf.cast(_masks(parsed[name][:, None], places, VOID, images)[:, 0], tf.int32)
                axis = 1 if self.channels_first else 3
                if self.one_hot:
                    yield name, tf.one_hot(tf.where(mask == VOID, -1, mask), self.one_hot, axis=axis)
                else:
                    yield name, tf.expand_dims(mask, axis)

    def _blanked(self, corners: tf.Tensor, parsed: Batch) -> tf.Tensor:
        """NaN for an unlabelled record whose mark is left out, since padding alone would say that it has no objects."""
        if not self.ignore or isinstance(self.target, str):
            return corners
        marked = (parsed[self.target["labels"]] == NO_LABEL) & (parsed[self.ignore] == 1)
        return tf.where(tf.reduce_any(marked, 1)[:, None, None], math.nan, corners)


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


def _multi_hot(labels: tf.Tensor, depth: int) -> tf.Tensor:
    """NaN for an unlabelled record, since zeros would say that it has none of the classes."""
    at = tf.where(labels >= 0)
    hot = tf.stack([at[:, 0], tf.gather_nd(labels, at)], 1)
    vectors = tf.scatter_nd(hot, tf.ones_like(at[:, 0], tf.float32), [labels.shape[0], depth])
    return tf.where(tf.reduce_any(labels == NO_LABEL, 1, keepdims=True), math.nan, vectors)


def _padded(values: tf.Tensor, padding: Any) -> tf.Tensor:
    """[batch, objects, ...] with one more object, so that every row ends with padding."""
    return tf.pad(values, [[0, 0], [0, 1], *[[0, 0]] * (values.shape.rank - 2)], constant_values=padding)


def _slots(kept: tf.Tensor, count: int | None) -> tf.Tensor:
    """[batch, count]: the places of the kept objects in their order, and then the last place, which is padding."""
    last = tf.shape(kept)[1] - 1
    places = tf.sort(tf.where(kept, tf.range(last + 1), last))
    needed = tf.maximum(tf.reduce_max(tf.reduce_sum(tf.cast(kept, tf.int32), 1)), 1)
    slots = tf.gather(places, tf.minimum(tf.range(count or needed), last), axis=1)
    return tf.ensure_shape(slots, [kept.shape[0], count])


def _taken(values: tf.Tensor, slots: tf.Tensor, padding: Any) -> tf.Tensor:
    return tf.ensure_shape(tf.gather(_padded(values, padding), slots, batch_dims=1), slots.shape + values.shape[2:])


def _formatted(boxes: Boxes, box_format: str, height: Any, width: Any) -> tf.Tensor:
    """By the parts of Keras's name for the format. What is not kept becomes -1."""
    low, high = boxes.low, boxes.high
    first = (low + high) / 2 if "center_" in box_format else low
    second = high - low if box_format.endswith(("wh", "hw")) else high
    values = tf.stack([first, second], 2)
    if box_format.startswith("rel_"):
        values /= tf.cast(tf.stack([width, height]), tf.float64)
    if box_format[-4] == "y":
        values = values[..., ::-1]
    return tf.where(boxes.kept[..., None], tf.cast(tf.concat(tf.unstack(values, axis=2), 2), tf.float32), -1.0)


def _masks(files: tf.Tensor, places: tf.Tensor | None, padding: int, images: tf.Tensor) -> tf.Tensor:
    """[batch, count] of PNG files to [batch, count, height, width]. An empty file gives only padding."""
    (batch, count), size, fill = tf.unstack(tf.shape(files)), tf.shape(images)[1:3], tf.constant(padding, tf.uint8)

    def one(pair: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        file, image = pair

        def decoded() -> tf.Tensor:
            stored = tf.io.decode_png(file, 1)
            if places is None:
                return tf.reshape(stored, size)
            return tf.gather(tf.concat([[fill], tf.reshape(stored, [-1])], 0), places[image])

        return tf.cond(file != "", decoded, lambda: tf.fill(size, fill))

    each = tf.reshape(files, [-1]), tf.range(batch * count) // count
    masks = tf.reshape(tf.map_fn(one, each, fn_output_signature=tf.uint8), tf.concat([[batch, count], size], 0))
    return tf.ensure_shape(masks, [*files.shape, *images.shape[1:3]])
