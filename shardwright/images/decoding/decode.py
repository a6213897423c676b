"""An encoded file to upright pixels, or to the reason why it has none."""

import io
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageFile

from shardwright.images.color import Pixels
from shardwright.images.decoding import jpeg, kinds, png, switches
from shardwright.images.decoding.losses import Loss
from shardwright.images.decoding.raster import Raster, mode_of
from shardwright.images.decoding.samples import read_samples
from shardwright.images.orientation import TURNS, UPRIGHT, known, upright
from shardwright.images.preparing.resample import Box
from shardwright.images.preparing.resize import reduction
from shardwright.images.reject import Unreadable, check_pixels
from shardwright.options.image import ImageOptions

_CUT_OFF = re.compile(r"truncated|premature end|not enough (image )?data|end of file|reached eof|incomplete", re.I)
# After these warnings libjpeg fills the lost pixels with gray or garbage, and Pillow does not say so.
_LOST_PIXELS = re.compile(r"Premature end|Corrupt JPEG data: (?!\d+ extraneous|bad ICC)")


class Decoded(NamedTuple):
    pixels: Pixels  # upright; uint8 or uint16, gray or RGB, then any alpha; under --color native, any samples
    format: str
    mode: str  # Pillow's name for the file's channels
    height: int  # upright and at full size
    width: int
    extent: Box | None  # where the image lies in `pixels`, if they were decoded at a smaller scale
    plain: bool  # TensorFlow decodes the file itself to these pixels; for a PNG, asked only under --encoding original
    losses: Sequence[Loss] = ()
    orientation: int = UPRIGHT  # that was applied


def decode(content: bytes, options: ImageOptions) -> Decoded:
    format = kinds.format_of(content)
    if format == "JPEG" and (bare := _bare_jpeg(content, options)):
        return bare
    reader = kinds.reader(format)
    if not reader:
        kinds.plugin(format)  # a decoder that cannot be imported must stop the build, and not reject the image
    try:
        with switches.for_decoding(options.max_pixels):
            found = reader.read(content, options) if reader else None
            if isinstance(found, Raster):
                return _upright(found, format)
            image = kinds.plugin(format)(io.BytesIO(content))
            decoded = _decode(image, format, content, options)
            losses = found if reader else [Loss.FRAMES] * _is_animated(image)
            return decoded._replace(losses=losses) if losses else decoded
    except (Unreadable, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise Unreadable(f"over the pixel limit: it has more than --max-pixels {options.max_pixels}") from None
    except Exception as error:  # The bytes are in memory, so this is no I/O error; plug-ins raise every type there is.
        details = " ".join(re.sub(r"<.*?>|0x[0-9a-f]{8,}", "", str(error)).split())[:120]
        if _CUT_OFF.search(details) or kinds.ends_early(content, format):
            raise Unreadable(f"cut off: the {format} data ends early, in a file of {len(content)} bytes") from error
        if format == "JPEG" and re.match(r"cannot handle 1[26]-bit", details):
            raise kinds.unsupported("JPEG of over 8 bits") from error
        if format == "JPEG" and b"\xff\xf7\0" in content[:64]:  # its frame header, which Pillow does not know
            raise kinds.unsupported("JPEG-LS") from error
        details = details.replace("not identified by this driver", "its header is invalid")
        raise Unreadable(f"damaged: {format}: {details}") from error


def _bare_jpeg(content: bytes, options: ImageOptions) -> Decoded | None:
    """A small, sound photo without metadata, in a fifth less time than with Pillow's reading of its header."""
    height, width, channels, is_baseline = jpeg.bare(content) or (0, 0, 0, False)
    if not 0 < height * width <= options.max_pixels or reduction(height, width, options) > 1:
        return None
    try:
        pixels = simplejpeg.decode_jpeg(content, "RGB" if channels == 3 else "GRAY", strict=True)
    except (ValueError, KeyError):  # the usual way finds the cause
        return None
    return Decoded(pixels, "JPEG", mode_of(channels), height, width, None, is_baseline or jpeg.is_plain(content))


def _upright(raster: Raster, format: str) -> Decoded:
    turn = known(raster.orientation)
    pixels = upright(raster.pixels, turn)
    return Decoded(pixels, format, raster.mode, len(pixels), pixels.shape[1], None, False, raster.losses, turn)


def _is_animated(image: Image.Image) -> bool:
    try:
        return bool(getattr(image, "is_animated", False))
    except Exception:  # noqa: BLE001  # a damaged second frame does not cost the image its first
        return True


def _decode(image: ImageFile.ImageFile, format: str, content: bytes, options: ImageOptions) -> Decoded:
    height, width, mode = image.height, image.width, image.mode
    check_pixels(height, width, options.max_pixels)
    if format == "HEIC" and kinds.cut_box(content) == b"mdat":  # libheif may paint over the pixels that it lacks
        raise EOFError("truncated")
    if format == "JPEG":
        turn = _orientation(image)
        shrink = 1 if options.transform else reduction(*_turned(height, width, turn), options)
        pixels, shrink, plain = _read_jpeg(image, content, shrink)
    else:
        chunks = png.read_chunks(content) if format == "PNG" else []
        pixels, shrink = read_samples(image, content, deep=True), 1
        turn = _orientation(image)  # after loading, since a PNG may end with its EXIF, and a TIFF turns itself
        height, width = pixels.shape[:2]
        if chunks:
            png.check_rows(chunks, pixels)
        bits = 16 if options.dtype_of(pixels.dtype.name) == "uint16" else 8
        plain = options.encoding_of(array=False) == "original" and png.is_plain(chunks, image, bits=bits)
    pixels, (height, width) = upright(pixels, turn), _turned(height, width, turn)
    extent = None
    if shrink > 1:  # the last row and column stand for fewer pixels than the others, and turning moves them
        _, down, across = TURNS[turn]
        rows, columns = height / shrink, width / shrink
        top = len(pixels) - rows if down < 0 else 0.0
        left = pixels.shape[1] - columns if across < 0 else 0.0
        extent = Box(top, left, rows, columns)
    return Decoded(pixels, format, mode, height, width, extent, plain and turn == UPRIGHT, orientation=turn)


def _turned(height: int, width: int, orientation: int) -> tuple[int, int]:
    swap, _, _ = TURNS[orientation]
    return (width, height) if swap else (height, width)


def _orientation(image: Image.Image) -> int:
    try:
        return known(image.getexif().get(ExifTags.Base.Orientation))
    except Exception:  # noqa: BLE001  # damaged EXIF costs the image only its orientation
        return UPRIGHT


def _read_jpeg(image: ImageFile.ImageFile, content: bytes, shrink: int) -> tuple[Pixels, int, bool]:
    """The pixels, how many times smaller they are than the image, and whether the file is plain."""
    space = {"L": "GRAY", "RGB": "RGB", "CMYK": "CMYK"}[image.mode]
    # Ask for no size at full scale: for a side under 8 pixels, 7/8 scale rounds up to the same size and would be used.
    rows, columns = (-(-image.height // shrink), -(-image.width // shrink)) if shrink > 1 else (0, 0)
    try:
        pixels = simplejpeg.decode_jpeg(content, space, min_height=rows, min_width=columns, strict=True)
    except (ValueError, KeyError) as error:
        if _LOST_PIXELS.search(str(error)):
            raise
        # simplejpeg refuses stray bytes between segments and rare subsamplings, which Pillow can read.
        return read_samples(image, content, deep=False), 1, False
    if space == "CMYK":
        inks = Image.frombytes("CMYK", (pixels.shape[1], len(pixels)), pixels.tobytes(), "raw", "CMYK;I")
        return np.asarray(inks.convert("RGB")), shrink, False
    return pixels, shrink, jpeg.is_plain(content)
