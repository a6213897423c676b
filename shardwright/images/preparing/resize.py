"""--size and --fit: which part of an image goes where."""

from typing import NamedTuple

import numpy as np

from shardwright.images.color import Pixels, fill
from shardwright.images.preparing.resample import Box, resample
from shardwright.options.image import ImageOptions

# Decoding a JPEG at a smaller scale blurs and aliases a little. Resizing by at least this factor afterwards hides it.
_HEADROOM = 2.5
_LEAST_SIDE = 160  # and it is never decoded smaller than this, or its looks would depend on --size


class Fitting(NamedTuple):
    box: Box  # the part of the image that is kept
    height: int  # its size afterwards, without borders
    width: int


def fitting(height: int, width: int, size: tuple[int, int], fit: str) -> Fitting:
    whole = Box(0, 0, height, width)
    if fit == "stretch":
        return Fitting(whole, *size)
    if fit == "crop":
        rows, columns = min(height, width * size[0] / size[1]), min(width, height * size[1] / size[0])
        top, left = (height - rows) / 2, (width - columns) / 2
        if (rows, columns) == size:  # no scaling is needed: crop at whole pixels, since a half-pixel shift would blur
            top, left = top // 1, left // 1
        return Fitting(Box(top, left, rows, columns), *size)
    scale = (min if fit == "pad" else max)(size[0] / height, size[1] / width)
    return Fitting(whole, max(1, round(height * scale)), max(1, round(width * scale)))


def reduction(height: int, width: int, options: ImageOptions) -> int:
    """How many times smaller a JPEG may be decoded."""
    if options.size is None:
        return 1
    box, rows, columns = fitting(height, width, options.size, options.fit)
    spare = min(box.height / rows, box.width / columns) / _HEADROOM
    spare = min(spare, min(height, width) / _LEAST_SIDE)
    return next((factor for factor in (8, 4, 2) if factor <= spare), 1)


def resize(pixels: Pixels, plan: Fitting, extent: Box | None, height: int) -> Pixels:
    """The planned part of an image `height` high, which lies at `extent` in `pixels` if that is given."""
    box = plan.box
    if extent:
        scale = extent.height / height
        box = Box(extent.top + box.top * scale, extent.left + box.left * scale, box.height * scale, box.width * scale)
    return resample(pixels, box, plan.height, plan.width)


def border(inner: tuple[int, int], size: tuple[int, int]) -> tuple[int, int]:
    """The rows above and the columns before an image that is padded to `size`."""
    return (size[0] - inner[0]) // 2, (size[1] - inner[1]) // 2


def pad(pixels: Pixels, size: tuple[int, int], background: tuple[int, int, int]) -> Pixels:
    height, width, channels = pixels.shape
    if (height, width) == size:
        return pixels
    canvas = np.empty((*size, channels), pixels.dtype)
    canvas[:] = np.tile(fill(background, channels, pixels.dtype), (size[1], 1))  # by rows: ten times faster
    top, left = border((height, width), size)
    canvas[top : top + height, left : left + width] = pixels
    return canvas
