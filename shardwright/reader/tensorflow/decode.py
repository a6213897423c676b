"""Serialised records to a batch of images or vectors, and stored values to the ones that a model takes."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardwright.errors import ShardwrightError
from shardwright.labels.kind import Shape
from shardwright.reader import arguments, scaling
from shardwright.reader.records import ABSENT, Records

Size = tuple[int, int]
Fit = Literal["crop", "pad", "stretch"]
Scale = Literal["auto", "none", "unit", "symmetric", "dataset", "image"]
Figures = float | Sequence[float] | NDArray[Any]  # one for all channels, or one for each
Scaling = Scale | tuple[Figures, Figures]

DCT = "INTEGER_ACCURATE"  # which the build decoded with too


class Standard(NamedTuple):
    """What to standardise by, in [0, 1] for uint8 and uint16."""

    mean: NDArray[np.float64]
    std: NDArray[np.float64]


def parse(records: Records, contents: tf.Tensor, everything: bool, more: dict[str, Any]) -> dict[str, tf.Tensor]:
    """`data`, `label` and what `more` specifies, and with `everything` the key and the kept columns."""
    wanted = {"data": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64), **more}
    if everything:
        others = {"key": "string", **records.features}
        wanted |= {name: tf.io.FixedLenFeature([], kind, ABSENT[kind]) for name, kind in others.items()}
    return dict(tf.io.parse_example(contents, wanted))


def decode(records: Records, data: tf.Tensor, size: Size | None, fit: Fit) -> tf.Tensor:
    """Images [batch, height, width, channels] in the stored dtype."""
    dtype, (height, width, channels) = tf.as_dtype(records.dtype), records.shape
    if records.encoding == "raw":
        images = from_octets(tf.io.decode_raw(data, tf.uint8), [data.shape[0], height, width, channels], dtype)
        return images if size in (None, (height, width)) else _resize(images, size, fit)

    def decode_one(file: tf.Tensor) -> tf.Tensor:
        image = decode_file(file, channels or 3, dtype)
        return image if size in (None, (height, width)) else _resize(image[None], size, fit)[0]

    images = tf.map_fn(decode_one, data, fn_output_signature=dtype)
    return tf.ensure_shape(images, [data.shape[0], *(size or (height, width)), channels or 3])


def vectors(data: tf.Tensor, dtype: tf.DType, largest: Shape, scale: Scale | Standard) -> tuple[tf.Tensor, tf.Tensor]:
    """The vectors, and their lengths. Each is scaled before it is padded, so that the padding stays 0."""
    lengths = tf.strings.length(data) // dtype.size
    longest = tf.reduce_max(lengths) if largest[0] is None else largest[0]

    def padded(content: tf.Tensor) -> tf.Tensor:
        values = rescale(from_octets(tf.io.decode_raw(content, tf.uint8), [1, 1, -1, 1], dtype), scale)
        return tf.pad(tf.reshape(values, [-1]), [[0, longest - tf.size(values)]])

    values = tf.map_fn(padded, data, fn_output_signature=dtype if scale == "none" else tf.float32)
    return tf.ensure_shape(values, [data.shape[0], *largest]), tf.cast(lengths, tf.int64)


def from_octets(octets: tf.Tensor, shape: Sequence[int | None], dtype: tf.DType) -> tf.Tensor:
    # decode_raw lacks some dtypes, and every machine that runs TensorFlow is little-endian.
    if dtype.size == 1:
        return tf.cast(tf.reshape(octets, shape), dtype)
    return tf.bitcast(tf.reshape(octets, [*shape, dtype.size]), dtype)


def decode_file(file: tf.Tensor, channels: int, dtype: tf.DType) -> tf.Tensor:
    # TensorFlow's JPEG and PNG decoders each read both formats.
    if dtype == tf.uint8:
        return tf.io.decode_jpeg(file, channels, dct_method=DCT)
    return tf.io.decode_png(file, channels, dtype)


def _resize(images: tf.Tensor, size: Any, fit: Fit) -> tf.Tensor:
    given, target = tf.cast(tf.shape(images)[1:3], tf.float64), tf.constant(size, tf.float64)

    def whole(extent: tf.Tensor) -> tf.Tensor:
        return tf.unstack(tf.maximum(tf.cast(tf.round(extent), tf.int32), 1))

    if fit == "crop":
        images = tf.image.resize_with_crop_or_pad(images, *whole(target * tf.reduce_min(given / target)))
    inner = whole(given * tf.reduce_min(target / given)) if fit == "pad" else size
    resized = tf.image.resize(tf.cast(images, tf.float32), inner, antialias=True)
    return restore(tf.image.resize_with_crop_or_pad(resized, *size) if fit == "pad" else resized, images.dtype)


def restore(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Interpolated float32 values in the dtype that they came from."""
    if dtype.is_floating:
        return tf.cast(values, dtype)
    return tf.cast(values + 0.5 if dtype.is_unsigned else tf.round(values), dtype)


def white(dtype: tf.DType) -> float | None:
    """The value that stands for 1, where the dtype says."""
    return float(dtype.max) if dtype in (tf.uint8, tf.uint16) else None


def checked_scale(records: Records, scale: Any, trains: bool) -> Scale | Standard:
    if isinstance(scale, tuple | list):
        return _own_figures(records, scale)
    arguments.one_of("scale", scale, Scale)
    if scale != "dataset":
        return scale  # type: ignore[no-any-return]
    version = records.version
    found = scaling.moments(version, scaling.splits_for(version, records.splits, trains)) if version else None
    if found is None:
        raise ShardwrightError(
            "scale='dataset' needs the mean and std of the training images, and this data has none. "
            "Give scale=(mean, std), or use scale='image'."
        )
    return Standard(*map(np.array, found))


def _own_figures(records: Records, scale: Sequence[Any]) -> Standard:
    channels = records.shape[2] or 3
    try:
        mean, std = (np.broadcast_to(np.asarray(figures, np.float64), channels) for figures in scale)
    except (TypeError, ValueError):
        raise ShardwrightError(
            f"scale={scale!r}: it must be (mean, std), each one number or a list of {channels}, for the channels."
        ) from None
    if not np.isfinite([mean, std]).all() or (std <= 0).any():
        raise ShardwrightError(f"scale={scale!r}: the figures must be finite, and std above 0.")
    if (top := white(tf.as_dtype(records.dtype))) and max(*mean, *std) > 1:
        raise ShardwrightError(
            f"scale={scale!r}: {records.dtype} images take figures for values in [0, 1]. Divide them by {top:.0f}."
        )
    return Standard(mean, std)


def rescale(images: tf.Tensor, scale: Scale | Standard) -> tf.Tensor:
    if scale == "none":
        return images
    top = white(images.dtype)
    if scale in ("unit", "symmetric") and top is None and not images.dtype.is_floating:
        raise ShardwrightError(
            f"scale={scale!r}: {images.dtype.name} images have no known range. Use 'dataset', 'image' or 'none'."
        )
    values = tf.cast(images, tf.float32)
    if scale == "image":
        # TensorFlow's own op puts a floor under the deviation, which suits only values that run to 255.
        values -= values[:, :1, :1, :1]  # makes a constant image exactly 0
        values -= tf.reduce_mean(values, [1, 2, 3], keepdims=True)
        return tf.math.divide_no_nan(values, tf.sqrt(tf.reduce_mean(values * values, [1, 2, 3], keepdims=True)))
    if isinstance(scale, Standard):
        # Whole rows, since broadcasting along a few channels is several times slower.
        factor, shift = 1 / ((top or 1) * scale.std), scale.mean / scale.std
        shape = tf.shape(values)
        factor, shift = (tf.tile(np.float32(figures), shape[2:3]) for figures in (factor, shift))
        rows = tf.reshape(values, [-1, shape[2] * shape[3]])
        return tf.ensure_shape(tf.reshape(rows * factor - shift, shape), images.shape)
    values = values if top is None else values / top
    return values * 2 - 1 if scale == "symmetric" else values
