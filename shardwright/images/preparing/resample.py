"""Antialiased bicubic resampling: pic-scale for speed, and Pillow, whose filter it shares, for what it cannot do."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pic_scale
from PIL import Image

from shardwright.images.color import Pixels

_MODES = {1: "L", 3: "RGB"}
_SHIFT = 0.03  # how far an edge may move, in output pixels, to meet a whole input pixel
_MARGIN = 48  # how many extra output pixels may be computed beyond an edge, to reach a whole input pixel
_SMALL = 64  # pixels; Pillow resizes smaller images, as pic-scale differs from it at the edges

_STRIP_BYTES = 2**22  # pic-scale copies its input, and a strip's copy stays in the processor's last cache


class Box(NamedTuple):
    top: float
    left: float
    height: float
    width: float


class _Span(NamedTuple):
    """Along one axis: resize `inputs` to `length`, and keep `outputs` of that."""

    inputs: slice
    length: int
    outputs: slice


class _Samples(NamedTuple):
    """All that pic-scale reads of a Pillow image. A real one costs two more copies, half as long as the resizing."""

    mode: str
    size: tuple[int, int]
    tobytes: Callable[[], bytes]


def resample(pixels: Pixels, box: Box, height: int, width: int) -> Pixels:
    """The box of an H×W×C array at the new size, in the same dtype."""
    mode = _MODES.get(pixels.shape[2]) if pixels.dtype == np.uint8 else None
    down = _whole_span(len(pixels), box.top, box.height, height)
    across = _whole_span(pixels.shape[1], box.left, box.width, width)
    if down and across:
        part = pixels[down.inputs, across.inputs]
        if part.shape[:2] == (down.length, across.length):
            return part[down.outputs, across.outputs]
        if mode and min(part.shape[:2]) >= _SMALL:
            samples = _Samples(mode, (part.shape[1], len(part)), part.tobytes)
            image = _plan(samples.size, (across.length, down.length), mode).resize(samples)
            return np.atleast_3d(np.asarray(image))[down.outputs, across.outputs]
    return _with_pillow(pixels, mode, box, height, width)


@functools.lru_cache(maxsize=256)
def _plan(before: tuple[int, int], after: tuple[int, int], mode: str, kind: str = "BICUBIC") -> pic_scale.Plan:
    """The filter's weights, which are a quarter of the work. Most datasets have few sizes."""
    return pic_scale.Plan(before, after, getattr(pic_scale.Resampling, kind), mode, workers=1)


@functools.lru_cache(maxsize=4096)
def _whole_span(available: int, start: float, length: float, count: int) -> _Span | None:
    """pic-scale takes only whole pixels, and a centred crop often starts at a half. A wider one may not."""
    step = length / count

    def widen(edge: float, direction: int) -> tuple[int, int] | None:
        for margin in range(_MARGIN):
            at = edge + direction * margin * step
            if abs(at - round(at)) <= _SHIFT * step and 0 <= round(at) <= available:
                return round(at), margin
        return None

    first, last = widen(start, -1), widen(start + length, 1)
    if not (first and last):
        return None
    return _Span(slice(first[0], last[0]), first[1] + count + last[1], slice(first[1], first[1] + count))


def _with_pillow(pixels: Pixels, mode: str | None, box: Box, height: int, width: int) -> Pixels:
    corners = box.left, box.top, min(box.left + box.width, pixels.shape[1]), min(box.top + box.height, len(pixels))

    def resize(array: Pixels) -> Pixels:
        return np.asarray(Image.fromarray(array).resize((width, height), Image.Resampling.BICUBIC, corners))

    if mode:
        return np.atleast_3d(resize(pixels[..., 0] if mode == "L" else pixels))
    planes = np.dstack([resize(plane.astype(np.float32)) for plane in np.moveaxis(pixels, 2, 0)]).astype(np.float64)
    # The filter overshoots at edges. Floats in [0, 1] should stay there, and integers must not wrap around.
    planes = planes.clip(np.fmin.reduce(pixels, axis=(0, 1)), np.fmax.reduce(pixels, axis=(0, 1)))
    return np.asarray(planes if pixels.dtype.kind == "f" else np.rint(planes), pixels.dtype)


def _bilinear(pixels: Pixels, mode: str, height: int, width: int) -> Pixels:
    samples = _Samples(mode, (pixels.shape[1], len(pixels)), pixels.tobytes)
    return np.atleast_3d(np.asarray(_plan(samples.size, (width, height), mode, "BILINEAR").resize(samples)))


def averaged(pixels: Pixels, height: int, width: int) -> Pixels:
    """The whole array at this size, for measuring: through a triangle filter, which is cheap and never overshoots."""
    # An image that was turned upright is a view, and copying that takes ten times as long as resizing what it shows.
    for axis in (0, 1):
        if pixels.strides[axis] < 0:
            return np.flip(averaged(np.flip(pixels, axis), height, width), axis)
    if pixels.strides[0] < pixels.strides[1]:
        return averaged(pixels.swapaxes(0, 1), width, height).swapaxes(0, 1)
    mode = _MODES.get(pixels.shape[2]) if pixels.dtype == np.uint8 else None
    if mode and min(pixels.shape[:2]) >= _SMALL:
        if (count := min(pixels.nbytes // _STRIP_BYTES, pixels.shape[1] // _SMALL)) > 1:
            strips = np.array_split(pixels, count, axis=1)
            pixels = np.hstack([_bilinear(strip, mode, height, strip.shape[1]) for strip in strips])
        return _bilinear(pixels, mode, height, width)
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(pixels, 2, 0))
    resized = (plane.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=4) for plane in planes)
    with np.errstate(over="ignore"):  # values beyond float32 give a flat image
        return np.dstack([np.asarray(plane) for plane in resized])
