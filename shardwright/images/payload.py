"""The bytes of a record's `data` feature, from pixels and back."""

import io
import struct
import zlib
from collections.abc import Sequence

import numpy as np
import simplejpeg

from shardwright.errors import ShardwrightError
from shardwright.images.color import DEPTHS, Pixels, with_channels
from shardwright.images.decoding import kinds
from shardwright.images.decoding.samples import read_samples
from shardwright.images.reject import Unreadable

_JPEG_SIDE = 65_500
_PNG_COLOR_TYPES = {1: 0, 3: 2, 4: 6}  # by channels; TensorFlow has no gray with alpha


def encode_jpeg(pixels: Pixels, quality: int) -> bytes:
    height, width, channels = pixels.shape
    if pixels.dtype != np.uint8 or channels not in (1, 3):
        raise _cannot_hold("JPEG", "uint8 with 1 or 3", pixels)
    if max(height, width) > _JPEG_SIDE:
        raise Unreadable(f"too large to store: a JPEG's sides end at {_JPEG_SIDE}, and this is {height}×{width}")
    if channels == 1:
        return bytes(simplejpeg.encode_jpeg(pixels, quality, "GRAY", "Gray", fastdct=False))
    # Subsample colour, as cameras do, except where it would smear a small image or waste a high quality setting.
    subsampling = "420" if quality <= 95 and min(height, width) >= 128 else "444"
    return bytes(simplejpeg.encode_jpeg(pixels, quality, "RGB", subsampling, fastdct=False))


def encode_png(pixels: Pixels) -> bytes:
    """Pillow writes no 16-bit colour, and its search for the best filter takes several times as long as this."""
    height, width, channels = pixels.shape
    if pixels.dtype not in DEPTHS or channels not in _PNG_COLOR_TYPES:
        raise _cannot_hold("PNG", "uint8 or uint16 with 1, 3 or 4", pixels)
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    filtered = np.full((height, 1 + rows.shape[1]), 2, np.uint8)  # filter 2: each byte less the one above it
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, _PNG_COLOR_TYPES[channels])
    chunks = (b"IHDR" + header, b"IDAT" + packer.compress(filtered.data) + packer.flush(), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)


def _cannot_hold(format: str, holds: str, pixels: Pixels) -> ShardwrightError:
    return ShardwrightError(
        f"{format} holds {holds} channels, and an image is {pixels.dtype} with {pixels.shape[2]}. Use --encoding raw."
    )


def decode_payload(payload: bytes, encoding: str, shape: Sequence[int], dtype: str) -> Pixels:
    """H×W×C. Of an encoded payload's `shape`, only the channels count."""
    if encoding == "raw":
        return np.frombuffer(payload, np.dtype(dtype).newbyteorder("<")).reshape(shape)
    if kinds.format_of(payload) == "JPEG":
        return np.asarray(simplejpeg.decode_jpeg(payload, "GRAY" if shape[2] == 1 else "RGB"))
    pixels = read_samples(kinds.plugin("PNG")(io.BytesIO(payload)), payload, deep=True)
    return pixels if pixels.shape[2] == shape[2] else with_channels(pixels, shape[2], (0, 0, 0))
