"""Crop first, decode once: of each JPEG or PNG file, only the region and the scale that a view of it needs.

The geometry is worked out for the whole batch from the files' headers. Vectors of two are (rows, columns) throughout.
"""

import functools
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from shardwright.reader.records import Records
from shardwright.reader.tensorflow.decode import DCT, Fit, Size, decode_file, restore
from shardwright.reader.tensorflow.trail import Trail
from shardwright.reader.tensorflow.view import View

Then = Callable[[tf.Tensor], tf.Tensor]

_RATIOS = (1, 2, 4, 8)  # by which libjpeg can shrink an image as it decodes
_PNG = len(_RATIOS)  # a decoder is a place in _RATIOS, or this
_MARGIN = 2  # pixels decoded beyond those needed, since libjpeg interpolates colour differently at a region's edge
_GRID = 2**20  # positions are rounded to this, so that no last bit depends on an image's place in its batch
_WEIGHT_GRID = 2**12  # and weights to this, which makes sums of 8-bit pixels exact in float32
_SLACK = 4 + 2 * _MARGIN  # the most by which a region is longer than its view, with the filter's reach
# Images of one batch that are under way at once. Passing an image between threads costs a tenth of its time, so this is
# just enough to fill the cores, given that at least four batches, or one a core, are prepared in parallel.
_AT_ONCE = -(-(os.cpu_count() or 1) // 4)


class Files(NamedTuple):
    """A batch of encoded images."""

    data: tf.Tensor
    sides: tf.Tensor  # [batch, 2] of float64
    is_png: tf.Tensor
    shape: tuple[int | None, ...]  # of every image, with None for what varies
    dtype: tf.DType

    @classmethod
    def of(cls, records: Records, data: tf.Tensor) -> "Files":
        heads = tf.strings.substr(data, 0, 24)
        is_png = tf.strings.substr(heads, 0, 4) == b"\x89PNG"
        stored = records.shape, tf.as_dtype(records.dtype)
        if None not in records.shape[:2]:
            return cls(data, tf.constant([records.shape[:2]] * data.shape[0], tf.float64), is_png, *stored)

        jpegs, pngs = tf.dynamic_partition(tf.range(data.shape[0]), tf.cast(is_png, tf.int32), 2)
        shapes = _each(lambda i: tf.image.extract_jpeg_shape(tf.gather(data, i)), [jpegs], tf.TensorSpec([3], tf.int32))
        ihdr = tf.io.decode_raw(tf.strings.substr(tf.gather(heads, pngs), 16, 8), tf.int32, little_endian=False)
        sides = tf.dynamic_stitch([jpegs, pngs], [shapes[:, :2], tf.reshape(ihdr, [-1, 2])[:, ::-1]])
        return cls(data, tf.cast(tf.ensure_shape(sides, [data.shape[0], 2]), tf.float64), is_png, *stored)

    @property
    def channels(self) -> int:
        return self.shape[2] or 3

    def view(self, size: Size | None, fit: Fit, with_trail: bool) -> tuple[View, tf.Tensor]:
        """The images, fitted to `size`, and [batch, 2, 2]: the first and the end of the pixels in use."""
        height, width = tf.unstack(self.sides, axis=1) if None in self.shape[:2] else self.shape[:2]
        whole = View(self.data, height, width, trail=Trail(self.sides[:, ::-1]) if with_trail else None)
        if size is None:
            return whole, tf.stack([self.sides * 0, self.sides], 1)
        fitted = whole.fitted(size, fit)
        corners = tf.round(fitted.matrices @ tf.constant([[0, size[1]], [0, size[0]], [1, 1]], tf.float64))
        return fitted, tf.clip_by_value(tf.transpose(corners[:, 1::-1], [0, 2, 1]), 0, self.sides[:, None])


class _Taps(NamedTuple):
    """Along one axis, the pixels that each resized one is a weighted sum of. Both are [batch, taps, length]."""

    places: tf.Tensor
    weights: tf.Tensor


def render(files: Files, view: View, bounds: tf.Tensor, antialias: bool, then: Then) -> tf.Tensor:
    """The images as seen through a view that only shifts, scales and flips, from the pixels within `bounds`.

    What the view shows beyond them is 0. The images are passed through `then`, in the same pass over the pixels.
    """
    size, channels, dtype = (view.height, view.width), files.channels, files.dtype
    assert view.matrices is not None
    matrices = tf.round(view.matrices * _GRID) / _GRID
    step, origin = tf.linalg.diag_part(matrices)[:, 1::-1], matrices[:, 1::-1, 2]

    # The largest ratio that leaves at least the pixels of the result. From here on, lengths are in decoded pixels.
    allowed = tf.reduce_min(abs(step), 1, keepdims=True) >= tf.constant(_RATIOS[1:], tf.float64)
    level = tf.reduce_sum(tf.cast(allowed & ~files.is_png[:, None], tf.int32), 1)
    ratio = tf.gather(tf.constant(_RATIOS, tf.float64), level)[:, None]
    decoders = tf.where(files.is_png, _PNG, level)
    step, origin, sides = step / ratio, origin / ratio, tf.math.ceil(files.sides / ratio)
    if None in files.shape[:2] and not (antialias or view.exact or view.trail):
        return _resized_boxes(files, decoders, origin, origin + step * size, sides, size, then)
    low, high = tf.floor(bounds[:, 0] / ratio), tf.math.ceil(bounds[:, 1] / ratio)

    radius = tf.maximum(abs(step), 1) if antialias else tf.ones_like(step)
    ends = tf.stack([origin + step / 2, origin + step * (tf.constant(size, tf.float64) - 0.5)])  # of pixel centres
    low = tf.maximum(tf.floor(tf.reduce_min(ends, 0) - radius + 0.5), low)
    high = tf.minimum(tf.math.ceil(tf.reduce_max(ends, 0) + radius - 0.5), high)
    first, stop = tf.maximum(low - _MARGIN, 0), tf.minimum(high + _MARGIN, sides)

    most = 1 if view.exact else 2  # the longest step that the taps can take
    count = 2 * most if antialias and not view.exact else most  # of taps
    lines = tf.stack([origin - first, step, radius, low - first, high - first], 1)  # [batch, 5, 2]
    fits = tf.reduce_all(abs(step) <= most, 1)
    window = tf.cast(tf.concat([first, stop - first], 1), tf.int32)

    # Regions are padded to one canvas. XLA compiles anew for each shape, so a canvas grows by quarters of the size.
    quarters = tf.math.ceil(4 * tf.reduce_max(tf.where(fits[:, None], abs(step), 1)))
    canvas = (tf.cast(tf.math.ceil(quarters / 4 * size), tf.int32) + _SLACK) * [1, channels]

    def one(file: tf.Tensor, decoder: tf.Tensor, window: tf.Tensor, fits: tf.Tensor, lines: tf.Tensor) -> tf.Tensor:
        decoded = _decode_region(file, decoder, window, channels, dtype)
        region = (
            decoded if view.exact else tf.cond(fits, lambda: decoded, lambda: _shrink(decoded, lines, size, antialias))
        )
        rows = tf.reshape(region, [tf.shape(region)[0], -1])
        return tf.pad(rows, (canvas - tf.shape(rows))[:, None] * [0, 1])

    canvases = _each(one, [files.data, decoders, window, fits, lines], dtype)
    canvases = tf.ensure_shape(canvases, [files.data.shape[0], None, None])
    unchanged = tf.constant([(0, 0), (1, 1), (1, 1), (0, 0), size], tf.float64)  # for a region that is shrunk already
    lines = tf.where(fits[:, None, None], lines, unchanged)
    edges = (bounds / ratio[:, None] - origin[:, None]) / step[:, None]  # of the bounds, in the result
    down, across = (_taps(count, size[axis], lines[:, :, axis], edges[:, :, axis]) for axis in (0, 1))
    rows = _blend(canvases, down, 1)
    return _blend(tf.reshape(rows, [*rows.shape[:2], -1, channels]), across, 2, then)


def _resized_boxes(
    files: Files, decoders: tf.Tensor, start: tf.Tensor, end: tf.Tensor, sides: tf.Tensor, size: Size, then: Then
) -> tf.Tensor:
    """Boxes rounded to whole pixels, as torchvision's are, which lets TensorFlow's fastest op resize them.

    Images of one stored size keep their exact boxes instead, so that they get the same crops in every encoding.
    So do those with a trail, since rounding would move them away from their annotations.
    """
    first = tf.clip_by_value(tf.round(tf.minimum(start, end)), 0, sides - 1)
    stop = tf.clip_by_value(tf.round(tf.maximum(start, end)), first + 1, sides)

    def one(file: tf.Tensor, decoder: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
        region = _decode_region(file, decoder, window, files.channels, files.dtype)
        values = tf.cast(tf.expand_dims(region, 0), tf.float32)  # the op has vector code for no other dtype
        return tf.raw_ops.ResizeBilinear(images=values, size=size, half_pixel_centers=True)

    @tf.function(jit_compile=True, autograph=False)
    def finish(values: tf.Tensor, rows: tf.Tensor, mirrored: tf.Tensor) -> tf.Tensor:
        values = tf.gather(values[:, 0], rows, batch_dims=1)
        return then(restore(tf.where(mirrored[:, None, None, None], values[:, :, ::-1], values), files.dtype))

    values = _each(one, [files.data, decoders, tf.cast(tf.concat([first, stop - first], 1), tf.int32)], tf.float32)
    flipped = end < start
    rows = tf.range(size[0])
    values = tf.ensure_shape(values, [files.data.shape[0], 1, *size, files.channels])
    return finish(values, tf.where(flipped[:, :1], rows[::-1], rows), flipped[:, 1])


def _each(
    function: Callable[..., tf.Tensor], columns: Sequence[tf.Tensor], result: tf.DType | tf.TensorSpec
) -> tf.Tensor:
    return tf.map_fn(lambda row: function(*row), columns, fn_output_signature=result, parallel_iterations=_AT_ONCE)


@tf.function(jit_compile=True, autograph=False)
def _taps(count: int, length: int, lines: tf.Tensor, edges: tf.Tensor) -> _Taps:
    """A triangle filter over the pixels in [low, high), as in Pillow's bilinear resizing. Beyond `edges` it gives 0."""
    origin, step, radius, low, high = tf.unstack(lines[:, :, None, None], axis=1)
    results = tf.range(length, dtype=tf.float64) + 0.5
    shown = (results > edges[:, :1]) != (results > edges[:, 1:])  # a flip swaps the two
    centres = origin + step * results - 0.5
    places = tf.floor(centres - radius) + 1 + tf.range(count, dtype=tf.float64)[:, None]
    weights = tf.maximum(radius - abs(places - centres), 0) * tf.cast((places >= low) & (places < high), tf.float64)
    sums = tf.cumsum(weights, 1)
    sums = tf.round(sums / sums[:, -1:] * _WEIGHT_GRID) / _WEIGHT_GRID  # rounded as sums, so that the last is still 1
    weights = tf.where(shown[:, None], sums - tf.pad(sums[:, :-1], [[0, 0], [1, 0], [0, 0]]), 0)
    return _Taps(tf.cast(tf.minimum(tf.maximum(places, low), high - 1), tf.int32), tf.cast(weights, tf.float32))


def _blend(images: tf.Tensor, taps: _Taps, axis: int, then: Then = tf.identity) -> tf.Tensor:
    """Resizes along one axis. Given both at once, XLA would repeat the first for each tap of the second."""

    @tf.function(jit_compile=True, autograph=False)
    def blend(images: tf.Tensor, taps: _Taps) -> tf.Tensor:
        spread = [images.shape[0], *[1] * (axis - 1), -1, 1]
        terms = [
            tf.cast(tf.gather(images, places, axis=axis, batch_dims=1), tf.float32) * tf.reshape(weights, spread)
            for places, weights in zip(tf.unstack(taps.places, axis=1), tf.unstack(taps.weights, axis=1), strict=True)
        ]
        return then(restore(sum(terms[1:], terms[0]), images.dtype))

    return blend(images, taps)


def _decode_region(file: tf.Tensor, decoder: tf.Tensor, window: tf.Tensor, channels: int, dtype: tf.DType) -> tf.Tensor:
    def jpeg(ratio: int) -> tf.Tensor:
        return tf.io.decode_and_crop_jpeg(file, window, channels, ratio, dct_method=DCT)

    def png() -> tf.Tensor:
        top, left, height, width = tf.unstack(window)
        return tf.slice(decode_file(file, channels, dtype), [top, left, 0], [height, width, channels])

    if dtype != tf.uint8 or channels not in (1, 3):  # which no JPEG file has
        return png()
    return tf.switch_case(decoder, [*(functools.partial(jpeg, ratio) for ratio in _RATIOS), png])


def _shrink(region: tf.Tensor, lines: tf.Tensor, size: Size, antialias: bool) -> tf.Tensor:
    """The same filter by TensorFlow's own op, which is slower but takes any step."""
    origin, step, _, low, high = tf.unstack(lines)
    start = tf.minimum(origin, origin + step * tf.constant(size, tf.float64)) - low
    low, high = tf.cast(low, tf.int32), tf.cast(high, tf.int32)
    resized = tf.raw_ops.ScaleAndTranslate(
        images=region[None, low[0] : high[0], low[1] : high[1]],
        size=size,
        scale=tf.cast(1 / abs(step), tf.float32),
        translation=tf.cast(-start / abs(step), tf.float32),
        kernel_type="triangle",
        antialias=antialias,
    )
    return tf.reverse(restore(resized[0], region.dtype), tf.where(step < 0)[:, 0])
