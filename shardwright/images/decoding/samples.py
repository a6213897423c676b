"""A Pillow image's samples as an array, right where Pillow's own conversions are wrong."""

import io
from typing import Any

import numpy as np
from PIL.ImageFile import ImageFile

from shardwright.images.color import Pixels
from shardwright.images.decoding.kinds import PNG_BITS
from shardwright.images.decoding.raster import no_range


def read_samples(image: ImageFile, content: bytes, *, deep: bool) -> Pixels:
    """H×W×C of uint8 or uint16: gray or RGB, then alpha if there is any. Only with `deep` is 16-bit colour whole."""
    if content[:2] == b"P6" and image.tile[0].args == ("RGB", 65535):  # a binary PPM, which Pillow cuts to 8 bits
        image.tile = [image.tile[0]._replace(codec_name="raw", args="RGB;16B")]
    tiles = list(image.tile)
    layout = _layout(tiles[0].args) if tiles else ""
    image.load()
    key = image.info.get("transparency") if image.format == "PNG" and image.mode != "P" else None

    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        pixels = np.asarray(image).astype(np.uint16)[..., None]
    elif image.mode in ("I", "F"):
        raise no_range()
    elif layout.startswith(("RGB;16", "RGBA;16", "LA;16")) and (deep or key is not None):
        pixels = np.asarray(image).astype(np.uint16) << 8 | _low_bytes(type(image)(io.BytesIO(content)), tiles, layout)
    elif image.mode in ("L", "LA", "RGB", "RGBA"):
        pixels = np.atleast_3d(np.asarray(image))
        if image.mode == "L" and image.format == "GIF":
            key = image.info.get("transparency")
    else:
        mode = "L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB"
        pixels = np.atleast_3d(np.asarray(image.convert(mode)))

    if key is None:
        return pixels
    if image.format == "PNG" and content[PNG_BITS] in (2, 4):  # Pillow scales these to 8 bits, but not their tRNS key
        key *= 255 // (2 ** content[PNG_BITS] - 1)
    opaque = (pixels != np.array(key)).any(axis=2, keepdims=True)
    return np.concatenate([pixels, opaque * pixels.dtype.type(np.iinfo(pixels.dtype).max)], axis=2)


def _layout(arguments: Any) -> str:
    """Pillow's "raw mode": how the file's bytes make up a pixel."""
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _low_bytes(fresh: ImageFile, tiles: list[Any], layout: str) -> Pixels:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low one."""
    # Pillow has no little-endian mode for gray with alpha. Read as RGBA, its channels are the high and low bytes.
    other = "RGBA" if layout == "LA;16B" else layout[:-1] + ("L" if layout.endswith("B") else "B")
    fresh.tile = [t._replace(args=(other, *t.args[1:]) if isinstance(t.args, tuple) else other) for t in tiles]
    low = np.asarray(fresh)
    return low[..., [1, 1, 1, 3]] if layout == "LA;16B" else low
