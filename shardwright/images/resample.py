"""Antialiased bicubic resampling."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from shardwright.images.color import Pixels


class Box(NamedTuple):
    top: float
    left: float
    height: float
    width: float


def resample(pixels: Pixels, box: Box, height: int, width: int) -> Pixels:
    corners = (box.left, box.top, min(box.left + box.width, pixels.shape[1]), min(box.top + box.height, len(pixels)))
    kind = np.uint8 if pixels.dtype == np.uint8 else np.float32
    planes = [Image.fromarray(plane.astype(kind)) for plane in np.moveaxis(pixels, 2, 0)]
    return np.dstack([p.resize((width, height), Image.Resampling.BICUBIC, corners) for p in planes]).astype(
        pixels.dtype
    )
