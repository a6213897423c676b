"""Whether two prepared images show the same, judged on their pixels.

Looks cannot tell two filled-in forms apart, nor one shirt in two colours. So here the images are laid over each other,
and they may differ nowhere by more than resizing and recompression explain.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from shardwright.images.color import Pixels
from shardwright.images.measures.content import Floats, gray

# Images are compared at half the size of the smaller, where the ripples of JPEG and of resizing have mostly cancelled.
_LEAST_SIDE, _MOST_SIDE = 32, 512
# The limits are shares of the range of the two images' values.
_MAX_LOCAL = 0.12  # for the root mean square difference in gray, in any window of 3×3
_MAX_OVERALL = 0.045  # and in the whole image
_MAX_COLOUR = 0.06  # for the mean difference of any channel, in any of 8×8 parts
_LEAST_RANGE = 64  # of uint8 images: JPEG's errors do not shrink with the contrast


class Likeness(NamedTuple):
    as_is: bool
    mirrored: bool  # asked only if not `as_is`


def _planes(pixels: Pixels, height: int, width: int) -> Floats:
    planes = (Image.fromarray(plane) for plane in np.moveaxis(pixels, 2, 0))
    resized = [np.asarray(plane.resize((width, height), Image.Resampling.BILINEAR)) for plane in planes]
    return np.dstack(resized).astype(np.float32)


def _values(pixels: Pixels) -> Pixels:
    """In a type that Pillow resizes."""
    return pixels if pixels.dtype == np.uint8 else np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)


def _differences(steps: Floats) -> Iterator[tuple[float, float]]:
    """Each measure of H×W×C differences, with its limit."""
    squares = np.square(gray(steps[None])[0])
    yield float(np.sqrt(squares.mean())), _MAX_OVERALL
    padded = np.pad(squares, 1, "edge")
    down = padded[:-2] + padded[1:-1] + padded[2:]
    yield float(np.sqrt((down[:, :-2] + down[:, 1:-1] + down[:, 2:]).max() / 9)), _MAX_LOCAL
    parts = [min(8, max(1, side // 8)) for side in steps.shape[:2]]
    yield float(np.abs(_planes(steps, *parts)).max()), _MAX_COLOUR


def compare(one: Pixels, other: Pixels, detail: float = 1) -> Likeness:
    """Of H×W×C images. `detail` is under 1 if preparing has enlarged one of them, by the inverse of that factor."""
    sides = [max(1, round(min(a, b) * min(detail, 1))) for a, b in zip(one.shape[:2], other.shape[:2], strict=True)]
    scale = min(max(0.5, min(1, _LEAST_SIDE / max(sides))), _MOST_SIDE / max(sides))
    height, width = (max(1, round(side * scale)) for side in sides)
    with np.errstate(all="ignore"):
        a, b = (_planes(_values(pixels), height, width) for pixels in (one, other))
        if a.shape != b.shape:
            a, b = (gray(pixels[None])[0][..., None] for pixels in (a, b))
        spread = max(float(np.ptp(a)), float(np.ptp(b)), _LEAST_RANGE * (one.dtype == np.uint8))

        def agrees(turned: Floats) -> bool:
            return all(value <= limit * spread for value, limit in _differences(a - turned))

        as_is = agrees(b)
        return Likeness(as_is, not as_is and any(map(agrees, (b[:, ::-1], b[::-1], b[::-1, ::-1]))))
