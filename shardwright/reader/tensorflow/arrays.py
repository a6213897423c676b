"""Stored bytes to batches of samples that are vectors, whose lengths may vary."""

import tensorflow as tf

from shardwright.labels.kind import Shape
from shardwright.reader.tensorflow.decode import Scale, Standard, from_octets, rescale


def vectors(data: tf.Tensor, dtype: tf.DType, largest: Shape, scale: Scale | Standard) -> tuple[tf.Tensor, tf.Tensor]:
    """The vectors, and their lengths. Each is scaled before it is padded, so that the padding stays 0."""
    lengths = tf.strings.length(data) // dtype.size
    longest = tf.reduce_max(lengths) if largest[0] is None else largest[0]

    def padded(content: tf.Tensor) -> tf.Tensor:
        values = rescale(from_octets(tf.io.decode_raw(content, tf.uint8), [1, 1, -1, 1], dtype), scale)
        return tf.pad(tf.reshape(values, [-1]), [[0, longest - tf.size(values)]])

    values = tf.map_fn(padded, data, fn_output_signature=dtype if scale == "none" else tf.float32)
    return tf.ensure_shape(values, [data.shape[0], *largest]), tf.cast(lengths, tf.int64)
