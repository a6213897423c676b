"""One input to one payload: decode, transform, resize, convert, encode."""

from dataclasses import dataclass

import numpy as np

from shardwright.errors import ShardwrightError
from shardwright.images.color import DEPTHS, Pixels, flatten, name_of, with_channels, with_dtype
from shardwright.images.decoding import npy
from shardwright.images.decoding.decode import decode
from shardwright.images.decoding.losses import Loss, alpha_loss, loses_depth
from shardwright.images.decoding.raster import mode_of
from shardwright.images.measures.looks import Whole
from shardwright.images.orientation import RESHAPED, UPRIGHT
from shardwright.images.payload import encode_jpeg, encode_png
from shardwright.images.preparing import transform
from shardwright.images.preparing.position import without_position
from shardwright.images.preparing.resample import Box
from shardwright.images.preparing.resize import fitting, pad, resize
from shardwright.images.reject import Unreadable, check_pixels
from shardwright.options.image import Encoding, ImageOptions

_CHANNELS = {"gray": 1, "rgb": 3}
_LOSSY = ("JPEG", "HEIC", "AVIF")
_LARGE_PHOTO = 1_000_000  # pixels
# TensorFlow's decoders refuse an image past these limits on its number of samples and on its sides.
_MAX_SAMPLES, _MAX_SIDE = 2**29, 1_000_000


@dataclass(slots=True)
class PreparedImage:
    pixels: Pixels  # H×W×C, C-contiguous, before encoding
    whole: Whole  # before any option was applied, for its looks
    payload: bytes
    encoding: Encoding
    source_format: str
    source_mode: str
    source_height: int  # upright, before resizing
    source_width: int
    discarded: str | None = None  # the names of its losses, with commas between them
    orientation: int | None = None  # None if it was upright already


def prepare(content: bytes | Pixels, options: ImageOptions) -> PreparedImage:
    """From an encoded file or an H×W×C array. Raises Unreadable, or ShardwrightError where the recipe cannot work."""
    if isinstance(content, np.ndarray):
        return _from_array(content, options)
    content = bytes(content)
    if content.startswith(npy.MAGIC):
        return _from_array(npy.read_array(content), options)
    return _from_file(content, options)


def _from_array(pixels: Pixels, options: ImageOptions) -> PreparedImage:
    height, width, channels = pixels.shape
    check_pixels(height, width, options.max_pixels)
    if not pixels.dtype.isnative:  # native is little-endian wherever TensorFlow runs
        pixels = pixels.astype(pixels.dtype.newbyteorder("="))
    whole = Whole(opaque(pixels, options), height, width)
    if options.color in _CHANNELS:
        pixels = with_channels(pixels, _CHANNELS[options.color], options.background)
    if options.transform:
        pixels = transform.apply(options.transform, pixels, options.dtype)
    elif options.dtype and pixels.dtype != options.dtype:
        raise ShardwrightError(f"--dtype {options.dtype}: the source's arrays are {pixels.dtype} and stay so. Drop it.")
    turn = None if pixels.shape[:2] == (height, width) else RESHAPED
    if options.size or options.transform:
        pixels = _fit(pixels, options, _CHANNELS.get(options.color or ""), *pixels.shape[:2])
    pixels = np.ascontiguousarray(pixels)
    encoding = options.encoding or "raw"
    payload = pixels.tobytes() if encoding == "raw" else _encode(pixels, encoding == "jpeg", options.quality)
    return PreparedImage(pixels, whole, payload, encoding, "array", mode_of(channels), height, width, None, turn)


def _from_file(content: bytes, options: ImageOptions) -> PreparedImage:
    channels = _CHANNELS.get(options.color or "rgb")  # None keeps the file's own
    if channels and options.dtype not in (None, "uint8", "uint16"):
        raise ShardwrightError(
            f"--dtype {options.dtype}: image files give uint8 or uint16, unless --color native keeps their own "
            "samples. load() turns those into floats."
        )
    source = decode(content, options)
    dtype, losses = options.dtype_of(name_of(source.pixels.dtype)), list(source.losses)
    pixels, height, width = with_dtype(source.pixels, dtype), source.height, source.width
    if source.pixels.dtype == np.uint16 and dtype == "uint8" and loses_depth(source.pixels):
        losses.append(Loss.DEPTH)
    plain = source.plain and pixels is source.pixels and pixels.shape[2] <= (channels or 3)
    if channels and pixels.shape[2] in (2, 4):
        losses += alpha_loss(pixels[..., -1])
        pixels = flatten(pixels, options.background)
    whole = Whole(opaque(pixels if channels else source.pixels, options), height, width, source.extent)
    if options.transform:
        before = with_channels(pixels, channels, options.background) if channels else pixels
        pixels = transform.apply(options.transform, before, dtype)
        height, width = pixels.shape[:2]
        plain = plain and np.array_equal(before, pixels)
    pixels = np.ascontiguousarray(_fit(pixels, options, channels, height, width, source.extent))

    encoding = options.encoding_of(array=False)
    if encoding == "raw":
        payload = pixels.tobytes()
    elif encoding == "original" and plain:
        _check_decodable(pixels)
        payload = without_position(content, source.format)
    else:
        # An original that cannot be kept becomes PNG, but a large photo JPEG: PNG would be five times as large.
        photo = source.format in _LOSSY and dtype == "uint8" and height * width > _LARGE_PHOTO and pixels.shape[2] != 4
        payload = _encode(pixels, photo if encoding == "original" else encoding == "jpeg", options.quality)
    turn = source.orientation if (height, width) == (source.height, source.width) else RESHAPED
    found = source.format, source.mode, source.height, source.width
    discarded = ",".join(losses) or None
    return PreparedImage(pixels, whole, payload, encoding, *found, discarded, None if turn == UPRIGHT else turn)


def opaque(pixels: Pixels, options: ImageOptions) -> Pixels:
    """Gray or RGB with alpha over the background, and anything else as it is. Also for a stack of images."""
    has_alpha = pixels.shape[-1] in (2, 4) and pixels.dtype in DEPTHS
    return flatten(pixels, options.background) if has_alpha else pixels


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
