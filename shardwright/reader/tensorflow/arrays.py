"""Stored bytes to batches of arrays whose lengths may vary: those beside an image, and samples that are vectors."""

from collections.abc import Sequence

import tensorflow as tf

from shardwright.reader.tensorflow.decode import Scale, Standard, from_octets, rescale

Shape = Sequence[int | None]  # to pad to, with None for the longest in the batch


def arrays(data: tf.Tensor, dtype: tf.DType, shapes: tf.Tensor | None, largest: Shape) -> tf.Tensor:
    """With zeros after the end of each axis. `shapes` is [batch, axes], or None if all arrays have the largest."""
    if shapes is None:
        return from_octets(tf.io.decode_raw(data, tf.uint8), [data.shape[0], *largest], dtype)
    sides = [tf.reduce_max(shapes[:, axis]) if side is None else side for axis, side in enumerate(largest)]

    def padded(array: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        content, shape = array[0], tf.concat([array[1], [dtype.size]], 0)
        octets = tf.reshape(tf.io.decode_raw(content, tf.uint8), shape)
        return tf.pad(octets, ([*sides, dtype.size] - shape)[:, None] * [0, 1])

    values = from_octets(
        tf.map_fn(padded, (data, shapes), fn_output_signature=tf.uint8), [data.shape[0], *sides], dtype
    )
    return tf.ensure_shape(values, [data.shape[0], *largest])


def vectors(data: tf.Tensor, dtype: tf.DType, largest: Shape, scale: Scale | Standard) -> tuple[tf.Tensor, tf.Tensor]:
    """The vectors, and their lengths. Each is scaled before it is padded, so that the padding stays 0."""
    lengths = tf.strings.length(data) // dtype.size
    longest = tf.reduce_max(lengths) if largest[0] is None else largest[0]

    def padded(content: tf.Tensor) -> tf.Tensor:
        values = rescale(from_octets(tf.io.decode_raw(content, tf.uint8), [1, 1, -1, 1], dtype), scale)
        return tf.pad(tf.reshape(values, [-1]), [[0, longest - tf.size(values)]])

    values = tf.map_fn(padded, data, fn_output_signature=dtype if scale == "none" else tf.float32)
    return tf.ensure_shape(values, [data.shape[0], *largest]), tf.cast(lengths, tf.int64)
