"""Images with moves that are yet to be made, so that a rotation, a crop and a flip cost one pass over the pixels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import tensorflow as tf

from shardwright.reader.permutation import HASH_RANGE, mix
from shardwright.reader.tensorflow.decode import Fit, Size, restore
from shardwright.reader.tensorflow.trail import Move, Trail

# Positions are fixed-point, and weights multiples of 1/256. Then no rounding depends on an image's place in its batch,
# and 8-bit images come out the same on every cluster shape.
_FRACTION_BITS = 14


def uniform(keys: tf.Tensor, count: int) -> list[tf.Tensor]:
    """`count` vectors of float64 in [0, 1), with a number for each key."""
    hashes = mix(keys[None], tf.range(count, dtype=tf.int64)[:, None])
    return list(tf.unstack(tf.cast(hashes, tf.float64) / HASH_RANGE, count))


@dataclass(frozen=True)
class View:
    """A batch of images as seen through an affine map each."""

    images: tf.Tensor  # or their files, which only `regions.render` can show
    height: Any  # an int; for files, until a crop gives them one size, a float64 for each
    width: Any
    matrices: tf.Tensor | None = None  # [batch, 3, 3]: maps the view's (x, y, 1) to the image's; (0, 0) is top left
    exact: bool = True  # only whole-pixel shifts and flips, which need no interpolation
    trail: Trail | None = None  # of images that have boxes or masks

    @classmethod
    def of(cls, images: tf.Tensor, trail: Trail | None) -> Self:
        return cls(images, images.shape[1], images.shape[2], trail=trail)

    def moved(
        self, x: Sequence[Any], y: Sequence[Any], size: Size | None = None, exact: bool = True, turns: bool = False
    ) -> "View":
        """The view whose point (x, y, 1) lies at these two linear forms in this one. Only a turn mixes x and y."""
        zeros = tf.zeros(self.images.shape[0], tf.float64)
        matrices = tf.reshape(tf.stack([zeros + entry for entry in (*x, *y, 0, 0, 1)], 1), [-1, 3, 3])
        height, width = size or (self.height, self.width)
        trail = self.trail and self.trail.then(Move(matrices, height, width, turns))
        matrices = matrices if self.matrices is None else self.matrices @ matrices
        return View(self.images, height, width, matrices, self.exact and exact, trail)

    def fitted(self, size: Size, fit: Fit) -> "View":
        """The view that `decode.decode` gives with `size` and `fit`."""
        zeros = tf.zeros(self.images.shape[0], tf.float64)
        given = tf.stack([zeros + self.width, zeros + self.height])
        target = tf.constant(size[::-1], tf.float64)[:, None]
        kept = tf.maximum(tf.round(target * tf.reduce_min(given / target, 0)), 1) if fit == "crop" else given
        inner = tf.maximum(tf.round(given * tf.reduce_min(target / given, 0)), 1) if fit == "pad" else target
        step = kept / inner
        origin = (given - kept) // 2 - (target - inner) // 2 * step
        return self.moved([step[0], 0, origin[0]], [0, step[1], origin[1]], size=size, exact=False)

    def render(self, then: Callable[[tf.Tensor], tf.Tensor] = tf.identity) -> tf.Tensor:
        """The images as seen, passed through `then`."""
        if self.matrices is None:
            return then(self.images)
        linear = self.matrices[:, :2, :2]
        shift = self.matrices[:, :2, 2] + (tf.reduce_sum(linear, 2) - 1) / 2  # for coordinates of pixel centres
        maps = tf.cast(tf.round(tf.concat([linear, shift[:, :, None]], 2) * 2**_FRACTION_BITS), tf.int32)

        # XLA makes one loop of this, which takes a fifth of the time of ImageProjectiveTransform, or of plain gathers.
        @tf.function(jit_compile=True, autograph=False)
        def sample(images: tf.Tensor, maps: tf.Tensor) -> tf.Tensor:
            if self.exact:
                return then(_select(images, maps, self.height, self.width))
            # A reflection would show objects that have no box, and pixels whose class is void.
            return then(_interpolate(images, maps, self.height, self.width, reflect=self.trail is None))

        return sample(self.images, maps)


def _select(images: tf.Tensor, maps: tf.Tensor, height: int, width: int) -> tf.Tensor:
    maps //= 2**_FRACTION_BITS
    columns = maps[:, 0, 0, None] * tf.range(width) + maps[:, 0, 2, None]
    rows = maps[:, 1, 1, None] * tf.range(height) + maps[:, 1, 2, None]
    return tf.gather(tf.gather(images, rows, axis=1, batch_dims=1), columns, axis=2, batch_dims=1)


def _interpolate(images: tf.Tensor, maps: tf.Tensor, height: int, width: int, reflect: bool) -> tf.Tensor:
    """Bilinear. Beyond the edges lie reflections, or else zeros."""
    batch, rows, columns, channels = images.shape
    pixels = tf.reshape(images, [-1, channels])
    first = tf.range(batch)[:, None, None] * (rows * columns)  # where each image starts among the pixels

    def neighbours(form: tf.Tensor, length: int) -> tuple[list[tf.Tensor], tf.Tensor, tf.Tensor]:
        by_x, by_y, constant = tf.unstack(form[:, None, None], axis=3)
        at = by_x * tf.range(width) + by_y * tf.range(height)[:, None] + constant
        below = tf.bitwise.right_shift(at, _FRACTION_BITS)
        weight = tf.bitwise.right_shift(at, _FRACTION_BITS - 8) & 255
        reflected = [tf.minimum(tf.maximum(i, -1 - i), 2 * length - 1 - i) for i in (below, below + 1)]
        nearest = below + tf.bitwise.right_shift(weight, 7)
        places = [tf.clip_by_value(i, 0, length - 1) for i in reflected]
        return places, tf.cast(weight[..., None], tf.float32) / 256, (nearest >= 0) & (nearest < length)

    def blend(pair: list[tf.Tensor], weight: tf.Tensor) -> tf.Tensor:
        return pair[0] + (pair[1] - pair[0]) * weight

    xs, across, x_inside = neighbours(maps[:, 0], columns)
    ys, down, y_inside = neighbours(maps[:, 1], rows)
    corners = [[tf.cast(tf.gather(pixels, first + y * columns + x), tf.float32) for x in xs] for y in ys]
    values = blend([blend(pair, across) for pair in corners], down)
    return restore(values if reflect else tf.where((x_inside & y_inside)[..., None], values, 0.0), images.dtype)
