"""One input to one payload: decode, transform, resize, convert, encode."""

from dataclasses import dataclass

import numpy as np

from shardwright.errors import ShardwrightError
from shardwright.images import transform
from shardwright.images.color import Pixels, flatten, with_channels, with_depth
from shardwright.images.decode import decode
from shardwright.images.payload import encode_jpeg, encode_png
from shardwright.images.reject import Unreadable, check_pixels
from shardwright.images.resample import Box
from shardwright.images.resize import fitting, pad, resize
from shardwright.options.image import Encoding, ImageOptions

__all__ = ["PreparedImage", "Unreadable", "prepare"]

_CHANNELS = {"gray": 1, "rgb": 3}
_MODES = {1: "L", 3: "RGB"}
_LOSSY = ("JPEG", "HEIC", "AVIF")
_LARGE_PHOTO = 1_000_000  # pixels
# TensorFlow's decoders refuse an image past these limits on its number of samples and on its sides.
_MAX_SAMPLES, _MAX_SIDE = 2**29, 1_000_000


@dataclass(slots=True)
class PreparedImage:
    pixels: Pixels  # H×W×C, C-contiguous, before encoding
    payload: bytes
    encoding: Encoding
    source_format: str
    source_mode: str
    source_height: int  # upright, before resizing
    source_width: int


def prepare(content: bytes | Pixels, options: ImageOptions) -> PreparedImage:
    """From an encoded file or an H×W×C array. Raises Unreadable, or ShardwrightError where the recipe cannot work."""
    return _from_array(content, options) if isinstance(content, np.ndarray) else _from_file(bytes(content), options)


def _from_array(pixels: Pixels, options: ImageOptions) -> PreparedImage:
    height, width, channels = pixels.shape
    check_pixels(height, width, options.max_pixels)
    if not pixels.dtype.isnative:  # native is little-endian wherever TensorFlow runs
        pixels = pixels.astype(pixels.dtype.newbyteorder("="))
    if options.color:
        pixels = with_channels(pixels, _CHANNELS[options.color], options.background)
    if options.transform:
        pixels = transform.apply(options.transform, pixels, options.dtype)
    elif options.dtype and pixels.dtype != options.dtype:
        raise ShardwrightError(f"--dtype {options.dtype}: the source's arrays are {pixels.dtype} and stay so. Drop it.")
    if options.size or options.transform:
        pixels = _fit(pixels, options, _CHANNELS.get(options.color or ""), *pixels.shape[:2])
    pixels = np.ascontiguousarray(pixels)
    encoding = options.encoding or "raw"
    payload = pixels.tobytes() if encoding == "raw" else _encode(pixels, encoding == "jpeg", options.quality)
    mode = _MODES.get(channels) or f"{channels} channels"
    return PreparedImage(pixels, payload, encoding, "array", mode, height, width)


def _from_file(content: bytes, options: ImageOptions) -> PreparedImage:
    dtype, channels = options.dtype or "uint8", _CHANNELS[options.color or "rgb"]
    if dtype not in ("uint8", "uint16"):
        raise ShardwrightError(f"--dtype {dtype}: image files give uint8 or uint16. load() turns those into floats.")
    source = decode(content, options)
    pixels, height, width = with_depth(source.pixels, dtype), source.height, source.width
    plain = source.plain and pixels is source.pixels and pixels.shape[2] <= channels
    if pixels.shape[2] in (2, 4):
        pixels = flatten(pixels, options.background)
    if options.transform:
        before = with_channels(pixels, channels, options.background)
        pixels = transform.apply(options.transform, before, dtype)
        height, width = pixels.shape[:2]
        plain = plain and np.array_equal(before, pixels)
    pixels = np.ascontiguousarray(_fit(pixels, options, channels, height, width, source.extent))

    encoding = options.encoding_of(array=False)
    if encoding == "raw":
        payload = pixels.tobytes()
    elif encoding == "original" and plain:
        _check_decodable(pixels)
        payload = content
    else:
        # An original that cannot be kept becomes PNG, but a large photo JPEG: PNG would be five times as large.
        photo = source.format in _LOSSY and dtype == "uint8" and height * width > _LARGE_PHOTO
        payload = _encode(pixels, photo if encoding == "original" else encoding == "jpeg", options.quality)
    return PreparedImage(pixels, payload, encoding, source.format, source.mode, source.height, source.width)


def _fit(
    pixels: Pixels, options: ImageOptions, channels: int | None, height: int, width: int, extent: Box | None = None
) -> Pixels:
    """At the final size, with `channels` if that is given. Gray is tiled after resizing, which then costs a third."""
    check_pixels(height, width, options.max_pixels)
    if channels and pixels.shape[2] > channels:
        pixels = with_channels(pixels, channels, options.background)
    if options.size:
        plan = fitting(height, width, options.size, options.fit)
        check_pixels(plan.height, plan.width, options.max_pixels)
        pixels = resize(pixels, plan, extent, height)
    if channels:
        pixels = with_channels(pixels, channels, options.background)
    return pad(pixels, options.size, options.background) if options.size and options.fit == "pad" else pixels


def _encode(pixels: Pixels, jpeg: bool, quality: int) -> bytes:
    _check_decodable(pixels)
    return encode_jpeg(pixels, quality) if jpeg else encode_png(pixels)


def _check_decodable(pixels: Pixels) -> None:
    if pixels.size >= _MAX_SAMPLES or max(pixels.shape) > _MAX_SIDE:
        raise Unreadable(f"too large to store: TensorFlow cannot decode {len(pixels)}×{pixels.shape[1]}; use --size")
