"""The steps of augmentation, which `shardwright.augment` offers to users, and the presets that are made of them."""

import abc
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf
from numpy.typing import DTypeLike

from shardwright.errors import ShardwrightError
from shardwright.reader import arguments, callbacks
from shardwright.reader.tensorflow import decode
from shardwright.reader.tensorflow.view import View, uniform


class Step(abc.ABC):
    """The type of every step. For one of your own, use `NumpyFunction`."""

    @abc.abstractmethod
    def _apply(self, view: View, keys: tf.Tensor) -> View:
        """`keys` holds a hash for each image."""


@dataclass(frozen=True)
class Rotate(Step):
    """Turn about the centre by up to `degrees` either way. The corners are reflections; with boxes or masks, zeros."""

    degrees: float

    def __post_init__(self) -> None:
        arguments.within("degrees", self.degrees, 0, 180)

    def _apply(self, view: View, keys: tf.Tensor) -> View:
        (share,) = uniform(keys, 1)
        angle = (2 * share - 1) * math.radians(self.degrees)
        cos, sin = tf.cos(angle), tf.sin(angle)
        x, y = view.width / 2, view.height / 2
        rows = [cos, -sin, x - cos * x + sin * y], [sin, cos, y - sin * x - cos * y]
        # Render first, or the corners would show cropped pixels.
        return View.of(view.render(), view.trail).moved(*rows, exact=False, turns=True)


@dataclass(frozen=True)
class Crop(Step):
    """A step that gives every image the same size."""

    size: int | tuple[int, int]

    def __post_init__(self) -> None:
        arguments.height_and_width(self.size)

    def _room(self, view: View) -> tuple[Any, Any]:
        """The rows and columns that a crop leaves out."""
        height, width = arguments.height_and_width(self.size)
        if not tf.is_tensor(view.height) and (height > view.height or width > view.width):
            raise ShardwrightError(
                f"{self} is larger than the {view.height}×{view.width} images. Crop less, or enlarge them with size=."
            )
        return view.height - height, view.width - width


class RandomCrop(Crop):
    """Cut out `size` at a random place."""

    def _apply(self, view: View, keys: tf.Tensor) -> View:
        down, across = uniform(keys, 2)
        rows, columns = self._room(view)
        top, left = tf.floor(down * (rows + 1)), tf.floor(across * (columns + 1))
        return view.moved([1, 0, left], [0, 1, top], size=arguments.height_and_width(self.size))


class CenterCrop(Crop):
    """Cut out the middle, for evaluation."""

    def _apply(self, view: View, keys: tf.Tensor) -> View:
        rows, columns = self._room(view)
        return view.moved([1, 0, columns // 2], [0, 1, rows // 2], size=arguments.height_and_width(self.size))


@dataclass(frozen=True)
class PadAndCrop(Step):
    """Add `padding` zeros on every side, and cut out the former size at a random place."""

    padding: int

    def __post_init__(self) -> None:
        arguments.whole("padding", self.padding, 0, arguments.MAX_SIDE)

    def _apply(self, view: View, keys: tf.Tensor) -> View:
        sides = [self.padding, self.padding]
        padded = tf.pad(view.render(), [[0, 0], sides, sides, [0, 0]])
        trail = view.moved([1, 0, -self.padding], [0, 1, -self.padding], size=padded.shape[1:3]).trail
        return RandomCrop((view.height, view.width))._apply(View.of(padded, trail), keys)


@dataclass(frozen=True)
class ResizedCrop(Crop):
    """Cut out a random share of the `area`, with a random `ratio` of width to height, and resize it bilinearly.

    Of `attempts` boxes the first that fits in the image is taken. If none does, the first is shrunk to fit.
    """

    _: KW_ONLY
    area: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    attempts: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.whole("attempts", self.attempts, 1, 100)
        for name, bounds, most in (("area", self.area, 1), ("ratio", self.ratio, math.inf)):
            if np.shape(bounds) != (2,) or not 0 < bounds[0] <= bounds[1] <= most:
                raise ShardwrightError(f"{name}={bounds!r}: it must be (low, high), with 0 < low <= high <= {most}.")

    def _apply(self, view: View, keys: tf.Tensor) -> View:
        share, shape, down, across, *others = uniform(keys, 2 + 2 * self.attempts)
        share, shape = tf.stack([share, *others[::2]]), tf.stack([shape, *others[1::2]])  # [attempts, batch]
        area = (self.area[0] + share * (self.area[1] - self.area[0])) * view.height * view.width
        ratio = self.ratio[0] * (self.ratio[1] / self.ratio[0]) ** shape
        height, width = tf.sqrt(area / ratio), tf.sqrt(area * ratio)
        shrink = tf.minimum(tf.minimum(view.height / height, view.width / width), 1)  # to fit, keeping the ratio
        order = tf.range(self.attempts, dtype=tf.float64)[:, None]
        chosen = tf.argmin(order + self.attempts * tf.cast(shrink < 1, tf.float64))  # those that fit come first
        height, width = (tf.gather(tf.transpose(side * shrink), chosen, batch_dims=1) for side in (height, width))
        size = arguments.height_and_width(self.size)
        left, top = across * (view.width - width), down * (view.height - height)
        return view.moved([width / size[1], 0, left], [0, height / size[0], top], size=size, exact=False)


@dataclass(frozen=True, kw_only=True)
class Flip(Step):
    """Mirror half of the images: left to right, or else top to bottom."""

    vertical: bool = False

    def _apply(self, view: View, keys: tf.Tensor) -> View:
        flipped = tf.floor(2 * uniform(keys, 1)[0])
        if self.vertical:
            return view.moved([1, 0, 0], [0, 1 - 2 * flipped, flipped * view.height])
        return view.moved([1 - 2 * flipped, 0, flipped * view.width], [0, 1, 0])


@dataclass(frozen=True, kw_only=True)
class ColorJitter(Step):
    """Multiply brightness, contrast and saturation by up to 1 ± the amount, and shift hue by up to ± `hue` of a turn.

    Saturation and hue apply to three channels only.
    """

    brightness: float = 0.0
    contrast: float = 0.0
    saturation: float = 0.0
    hue: float = 0.0

    _TO_YIQ: ClassVar = np.array([[0.299, 0.587, 0.114], [0.5959, -0.2746, -0.3213], [0.2115, -0.5227, 0.3112]], "f4")

    def __post_init__(self) -> None:
        for name, amount in vars(self).items():
            arguments.within(name, amount, 0, 0.5 if name == "hue" else 1)
        if not any(vars(self).values()):
            raise ShardwrightError(
                "ColorJitter() would change nothing. Give brightness=, contrast=, saturation= or hue=."
            )

    def _apply(self, view: View, keys: tf.Tensor) -> View:
        images = view.render()
        values = tf.cast(images, tf.float32)
        brightness, contrast, saturation, hue = (
            tf.cast((2 * share - 1) * amount, tf.float32)
            for share, amount in zip(uniform(keys, 4), vars(self).values(), strict=True)
        )
        if images.shape[-1] == 3 and (self.saturation or self.hue):
            cos, sin = ((1 + saturation) * turn(2 * math.pi * hue) for turn in (tf.cos, tf.sin))
            zero = tf.zeros_like(cos)
            chroma = tf.reshape(tf.stack([zero + 1, zero, zero, zero, cos, -sin, zero, sin, cos], 1), [-1, 3, 3])
            values = tf.einsum("bhwc,bdc->bhwd", values, np.linalg.inv(self._TO_YIQ) @ chroma @ self._TO_YIQ)
        brightness, contrast = 1 + brightness[:, None, None, None], 1 + contrast[:, None, None, None]
        mean = tf.reduce_mean(values, [1, 2, 3], keepdims=True)
        values = values * (brightness * contrast) + mean * brightness * (1 - contrast)
        if images.dtype.is_floating:
            return View.of(tf.cast(values, images.dtype), view.trail)
        return View.of(tf.saturate_cast(tf.round(values), images.dtype), view.trail)


@dataclass(frozen=True)
class NumpyFunction(Step):
    """Call `function(image)` on each height × width × channels array, or `function(image, rng)` if `random`.

    It must return the shape and dtype that it was given, unless `shape` or `dtype` says otherwise. Boxes and masks
    cannot follow a function, so with them it must say that it leaves every pixel in its place: `moves_pixels=False`.
    """

    function: Callable[..., Any]
    _: KW_ONLY
    shape: tuple[int, int, int] | None = None
    dtype: DTypeLike | None = None
    random: bool = False
    moves_pixels: bool = True

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ShardwrightError(f"NumpyFunction({self.function!r}): it takes a function of one image.")
        if self.shape is not None and np.shape(self.shape) != (3,):
            raise ShardwrightError(f"shape={self.shape!r}: it must be (height, width, channels).")

    def _apply(self, view: View, keys: tf.Tensor) -> View:
        images = view.render()
        shape = tuple(self.shape or images.shape[1:])
        if view.trail and (self.moves_pixels or shape[:2] != tuple(images.shape[1:3])):
            raise ShardwrightError(
                f"NumpyFunction({self.function!r}) may move pixels, and the boxes or masks cannot follow it. If it "
                "changes only their values, and keeps the height and width, give it moves_pixels=False."
            )
        dtype = np.dtype(images.dtype.as_numpy_dtype if self.dtype is None else self.dtype)

        def call(image: Any, key: int) -> Any:
            extra = [np.random.default_rng(key)] if self.random else []
            result = np.asarray(self.function(image.copy(), *extra))  # a copy, since the function may write to it
            if (result.shape, result.dtype) != (shape, dtype):
                raise ValueError(
                    f"{self.function!r} returned {result.dtype} {result.shape}, and {dtype} {shape} was expected. "
                    "Convert its result, or give NumpyFunction the new shape= and dtype=."
                )
            return result

        results = callbacks.numpy_function(
            lambda *batch: np.stack(list(map(call, *batch))), [images, keys], tf.as_dtype(dtype)
        )
        return View.of(tf.ensure_shape(results, [images.shape[0], *shape]), view.trail)


def face(size: int | tuple[int, int]) -> list[Step]:
    """For aligned faces: turn by up to 5°, crop to `size`, flip."""
    return [Rotate(5), RandomCrop(size), Flip()]


def cifar() -> list[Step]:
    """Pad by 4, crop, flip."""
    return [PadAndCrop(4), Flip()]


def imagenet(size: int | tuple[int, int]) -> list[Step]:
    """For photos: a random resized crop of the whole image to `size`, sampled as in torchvision, and a flip."""
    return [ResizedCrop(size, attempts=10), Flip()]


def resolve(
    augment: str | Step | Sequence[Step] | None, size: decode.Size | None, stored: tuple[int | None, ...]
) -> tuple[list[Step], decode.Size | None]:
    """The steps that an `augment` argument stands for, and the size to decode to."""
    if augment == "cifar":
        return cifar(), size
    if augment == "imagenet":  # `size` is the crop's, so that nothing cuts off the sides before it
        if size is None:
            raise ShardwrightError("augment='imagenet' needs the size of its crops. Give it, as in size=224.")
        return imagenet(size), None
    if augment == "face":  # crop 112 of 126 pixels, the usual margin, and still give `size`
        if size:
            return face(size), (round(size[0] * 9 / 8), round(size[1] * 9 / 8))
        return face((round((stored[0] or 1) * 8 / 9), round((stored[1] or 1) * 8 / 9))), None
    if augment is None:
        return [], size
    steps: list[Any] = list(augment) if isinstance(augment, list | tuple) else [augment]
    for step in steps:
        if not isinstance(step, Step):
            raise ShardwrightError(
                f"augment={step!r}: it must be 'cifar', 'face', 'imagenet', or steps from shardwright.augment. "
                "A function of your own goes in shardwright.augment.NumpyFunction."
            )
    return steps, size
