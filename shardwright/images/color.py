"""Channels and depth of H×W×C arrays."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shardwright.errors import ShardwrightError

Pixels = NDArray[Any]

DEPTHS = (np.dtype(np.uint8), np.dtype(np.uint16))  # the types in which black and white are known
_LUMA = np.array([19595, 38470, 7471])  # ITU-R 601 in 65,536ths, as in Pillow


def with_depth(pixels: Pixels, dtype: str) -> Pixels:
    """From uint8 to uint16 or back. Going down keeps the high byte."""
    if pixels.dtype == dtype:
        return pixels
    return (pixels >> 8).astype(np.uint8) if dtype == "uint8" else pixels * np.uint16(257)


@functools.cache
def name_of(dtype: np.dtype[Any]) -> str:
    """NumPy works this out anew for every image, which takes a thirtieth of the time to decode a photo."""
    return dtype.name


def with_dtype(pixels: Pixels, dtype: str) -> Pixels:
    """Between uint8 and uint16 as `with_depth`. Other conversions keep the values, which floats may round."""
    if pixels.dtype == dtype or (pixels.dtype in DEPTHS and np.dtype(dtype) in DEPTHS):
        return with_depth(pixels, dtype)
    with np.errstate(all="ignore"):
        converted = pixels.astype(dtype)
    floats = converted.dtype.kind == "f"
    if not (np.array_equal(np.isinf(converted), np.isinf(pixels)) if floats else np.array_equal(converted, pixels)):
        raise ShardwrightError(f"--dtype {dtype} cannot hold the values of a {pixels.dtype} image. Drop it.")
    return converted


def with_channels(pixels: Pixels, channels: int, background: tuple[int, int, int]) -> Pixels:
    """As gray (1) or RGB (3). The last of 2 or 4 channels is alpha."""
    if pixels.shape[2] in (2, 4) and pixels.dtype in DEPTHS:
        pixels = flatten(pixels, background)
    if pixels.shape[2] == channels:
        return pixels
    if pixels.shape[2] == 1:
        return np.concatenate([pixels] * 3, axis=2)
    if pixels.shape[2] != 3:
        raise ShardwrightError(f"A {pixels.dtype} image of {pixels.shape[2]} channels has no colours. Drop --color.")
    if pixels.dtype == np.uint8:
        return np.asarray(Image.fromarray(pixels).convert("L"))[..., None]
    gray = (pixels * (_LUMA / 65536)).sum(axis=2, keepdims=True)
    return np.asarray(gray if pixels.dtype.kind == "f" else np.floor(gray + 0.5), pixels.dtype)


def flatten(pixels: Pixels, background: tuple[int, int, int]) -> Pixels:
    """Gray or RGB with alpha, over the background."""
    top = np.iinfo(pixels.dtype).max
    colors, alpha = pixels[..., :-1], pixels[..., -1:]
    if alpha.min() == top:
        return colors
    under = fill(background, colors.shape[-1] if len(set(background)) == 1 else 3, pixels.dtype)
    alpha = alpha.astype(np.uint16 if top == 255 else np.uint32)
    return np.asarray((colors * alpha + under * (top - alpha) + top // 2) // top, pixels.dtype)


def fill(background: tuple[int, int, int], channels: int, dtype: np.dtype[Any]) -> Pixels:
    """The background as one pixel."""
    if not any(background):
        return np.zeros(channels, dtype)
    if dtype not in DEPTHS or channels not in (1, 3):
        raise ShardwrightError(
            f"Only zeros can pad a {dtype} image of {channels} channels, whose white is unknown. Use --background 0."
        )
    pixel = with_channels(np.array([[background]], np.uint8), channels, background)
    return np.asarray(with_depth(pixel, dtype.name)[0, 0])
