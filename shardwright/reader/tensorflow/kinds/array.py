"""`array`: arrays of one shape, with zeros after the end of each axis that varies."""

from typing import Any

import tensorflow as tf

from shardwright.labels.features import SHAPE
from shardwright.reader.tensorflow.batcher import Batcher, Batching
from shardwright.reader.tensorflow.decode import from_octets


class ArrayBatcher(Batcher):
    @property
    def _varies(self) -> bool:
        return None in (self.kind.feature.shape or ())

    def specifications(self) -> dict[str, Any]:
        found = super().specifications()
        if self._varies:
            found[SHAPE.format(self.name)] = tf.io.FixedLenFeature([len(self.form.largest[self.name])], tf.int64)
        return found

    def finish(self, batching: Batching) -> tf.Tensor:
        data, largest = batching.parsed[self.name], self.form.largest[self.name]
        dtype = tf.as_dtype(self.kind.feature.dtype)
        if not self._varies:
            return from_octets(tf.io.decode_raw(data, tf.uint8), [data.shape[0], *largest], dtype)
        shapes = batching.parsed[SHAPE.format(self.name)]
        sides = [tf.reduce_max(shapes[:, axis]) if side is None else side for axis, side in enumerate(largest)]

        def padded(array: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            content, shape = array
            shape = tf.concat([shape, [dtype.size]], 0)
            octets = tf.reshape(tf.io.decode_raw(content, tf.uint8), shape)
            return tf.pad(octets, ([*sides, dtype.size] - shape)[:, None] * [0, 1])

        octets = tf.map_fn(padded, (data, shapes), fn_output_signature=tf.uint8)
        return tf.ensure_shape(from_octets(octets, [data.shape[0], *sides], dtype), [data.shape[0], *largest])


BATCHER = ArrayBatcher
