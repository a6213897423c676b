"""Geometry that is put off, so that a rotation, a crop and a flip cost one pass over the pixels together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import tensorflow as tf

from shardwright.reader.decode import Size, restore
from shardwright.reader.permutation import HASH_RANGE, mix


def uniform(keys: tf.Tensor, count: int) -> list[tf.Tensor]:
    """`count` vectors of numbers in [0, 1), with one for each key."""
    bits = 2**20  # few enough that float32 never rounds a draw, or a multiple of it, up to its bound
    hashes = mix(keys[None], tf.range(count, dtype=tf.int64)[:, None]) // (HASH_RANGE // bits)
    return list(tf.unstack(tf.cast(hashes, tf.float32) / bits, count))


@dataclass(frozen=True)
class View:
    """A batch of images as seen through an affine map each."""

    images: tf.Tensor
    height: int
    width: int
    matrices: tf.Tensor | None = None  # [batch, 3, 3]: (x, y, 1) here to the images', from the top left corner
    exact: bool = True  # only whole-pixel shifts and flips, which need no interpolation

    @classmethod
    def of(cls, images: tf.Tensor) -> Self:
        return cls(images, *images.shape[1:3])

    def moved(self, x: Sequence[Any], y: Sequence[Any], size: Size | None = None, exact: bool = True) -> "View":
        """The view whose point (x, y, 1) lies at these two linear forms in this one."""
        zeros = tf.zeros(self.images.shape[0])
        matrices = tf.reshape(tf.stack([zeros + entry for entry in (*x, *y, 0, 0, 1)], 1), [-1, 3, 3])
        matrices = matrices if self.matrices is None else self.matrices @ matrices
        return View(self.images, *(size or (self.height, self.width)), matrices, self.exact and exact)

    def render(self) -> tf.Tensor:
        if self.matrices is None:
            return self.images
        linear = self.matrices[:, :2, :2]
        shift = self.matrices[:, :2, 2] + (tf.reduce_sum(linear, 2) - 1) / 2  # for coordinates of pixel centres
        if self.exact:
            images = self.images
            for axis, which, length in ((1, 1, self.height), (2, 0, self.width)):
                taken = linear[:, which, which, None] * tf.range(float(length)) + shift[:, which, None]
                images = tf.gather(images, tf.cast(taken, tf.int32), axis=axis, batch_dims=1)
            return images
        transforms = tf.reshape(tf.concat([linear, shift[:, :, None]], 2), [-1, 6])
        values = tf.raw_ops.ImageProjectiveTransformV3(
            images=tf.cast(self.images, tf.float32),  # on integers it truncates, which darkens flat areas
            transforms=tf.pad(transforms, [[0, 0], [0, 2]]),
            output_shape=[self.height, self.width],
            fill_value=0.0,
            interpolation="BILINEAR",
            fill_mode="REFLECT",
        )
        return restore(values, self.images.dtype)
