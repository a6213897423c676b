"""`boxes`: [batch, objects, 4] in one of Keras's formats, padded with -1."""

import math
from typing import Any

import tensorflow as tf

from shardwright.labels.kind import NO_LABEL
from shardwright.reader.tensorflow.batcher import Batcher, Batching, padded
from shardwright.reader.tensorflow.trail import MovedBoxes


class BoxesBatcher(Batcher):
    item_shape = (4,)

    def finish(self, batching: Batching) -> tf.Tensor:
        assert batching.trail is not None
        parsed, form = batching.parsed, self.form
        boxes = batching.trail.boxes(padded(parsed[self.name], -1.0))
        kept = boxes.kept
        if form.ignore:
            kept &= padded(parsed[form.ignore], -1) == 0
        batching.keep_objects(kept, form.objects)
        corners = batching.of_kept_objects(formatted(boxes, form.box_format, *batching.size), -1.0)
        if not form.ignore or isinstance(form.target, str):
            return corners
        # The mark of an unlabelled record was left out too. Padding alone would say that the image has no objects.
        marked = (parsed[form.target["labels"]] == NO_LABEL) & (parsed[form.ignore] == 1)
        return tf.where(tf.reduce_any(marked, 1)[:, None, None], math.nan, corners)


BATCHER = BoxesBatcher


def formatted(boxes: MovedBoxes, box_format: str, height: Any, width: Any) -> tf.Tensor:
    """Keras names a format by its parts, as in rel_center_xywh. What is not kept becomes -1."""
    *prefixes, order = box_format.split("_")
    first = (boxes.low + boxes.high) / 2 if "center" in prefixes else boxes.low
    second = boxes.high - boxes.low if order.endswith(("wh", "hw")) else boxes.high
    pairs = tf.stack([first, second], 2)  # [batch, boxes, 2, 2], each pair as x and y
    if "rel" in prefixes:
        pairs /= tf.cast(tf.stack([width, height]), tf.float64)
    if order.startswith("y"):
        pairs = pairs[..., ::-1]
    return tf.where(boxes.kept[..., None], tf.cast(tf.concat(tf.unstack(pairs, axis=2), 2), tf.float32), -1.0)
