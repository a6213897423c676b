"""An encoded file to upright pixels, or to the reason why it has none."""

import io
import re
from typing import NamedTuple

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageFile

from shardwright.images import heic, jpeg, kinds, png, switches
from shardwright.images.color import Pixels
from shardwright.images.reject import Unreadable, check_pixels
from shardwright.images.resample import Box
from shardwright.images.resize import reduction
from shardwright.images.samples import read_samples
from shardwright.options.image import ImageOptions

# By EXIF orientation: whether to swap the axes, and then the steps down and across.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}
_UPRIGHT = (False, 1, 1)

_CUT_OFF = re.compile(r"truncated|premature end|not enough (image )?data|end of file|reached eof|incomplete", re.I)
# After these warnings libjpeg fills the lost pixels with gray or garbage, and Pillow does not say so.
_LOST_PIXELS = re.compile(r"Premature end|Corrupt JPEG data: (?!\d+ extraneous|bad ICC)")


class Decoded(NamedTuple):
    pixels: Pixels  # upright; uint8 or uint16; gray or RGB, then alpha if there is any
    format: str
    mode: str  # Pillow's name for the file's channels
    height: int  # upright and at full size
    width: int
    extent: Box | None  # where the image lies in `pixels`, if they were decoded at a smaller scale
    plain: bool  # TensorFlow decodes the file itself to these pixels; for a PNG, asked only under --encoding original


def decode(content: bytes, options: ImageOptions) -> Decoded:
    format = kinds.format_of(content)
    plugin = kinds.plugin(format)
    try:
        with switches.for_decoding(options.max_pixels):
            if format == "TIFF" and (decoded := _decode_tiff(content, options)):
                return decoded
            return _decode(plugin(io.BytesIO(content)), format, content, options)
    except (Unreadable, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise Unreadable(f"over the pixel limit: it has more than --max-pixels {options.max_pixels}") from None
    except Exception as error:  # The bytes are in memory, so this is no I/O error; plug-ins raise every type there is.
        details = " ".join(re.sub(r"<.*?>|0x[0-9a-f]{8,}", "", str(error)).split())[:120]
        if _CUT_OFF.search(details) or kinds.ends_early(content, format):
            raise Unreadable(f"cut off: the {format} data ends early, in a file of {len(content)} bytes") from error
        details = details.replace("not identified by this driver", "its header is invalid")
        raise Unreadable(f"damaged: {format}: {details}") from error


def _decode_tiff(content: bytes, options: ImageOptions) -> Decoded | None:
    from shardwright.images.tiff import read_tiff  # most workers never meet a TIFF, and need not load its libraries

    page = read_tiff(content, options.max_pixels)
    if page is None:
        return None
    swap, down, across = _TURNS.get(page.orientation, _UPRIGHT) if isinstance(page.orientation, int) else _UPRIGHT
    pixels = (page.pixels.swapaxes(0, 1) if swap else page.pixels)[::down, ::across]
    return Decoded(pixels, "TIFF", page.mode, len(pixels), pixels.shape[1], None, False)


def _decode(image: ImageFile.ImageFile, format: str, content: bytes, options: ImageOptions) -> Decoded:
    height, width, mode = image.height, image.width, image.mode
    check_pixels(height, width, options.max_pixels)
    if format == "HEIC" and heic.lacks_pixels(content):
        raise EOFError("truncated")
    if format == "JPEG":
        swap, down, across = turn = _turn(image)
        shrink = 1 if options.transform else reduction(*((width, height) if swap else (height, width)), options)
        pixels, shrink, plain = _read_jpeg(image, content, shrink)
    else:
        chunks = png.read_chunks(content) if format == "PNG" else []
        pixels, shrink = read_samples(image, content, deep=options.dtype == "uint16"), 1
        swap, down, across = turn = _turn(image)  # after loading: a PNG may end with its EXIF, and a TIFF turns itself
        height, width = pixels.shape[:2]
        if chunks:
            png.check_rows(chunks, pixels)
        wanted = options.encoding_of(array=False) == "original"
        plain = wanted and png.is_plain(chunks, image, bits=16 if options.dtype == "uint16" else 8)
    if swap:
        pixels, height, width = pixels.swapaxes(0, 1), width, height
    extent = None
    if shrink > 1:  # the last row and column stand for fewer pixels than the others, and turning moves them
        rows, columns = height / shrink, width / shrink
        top, left = (len(pixels) - rows) * (down < 0), (pixels.shape[1] - columns) * (across < 0)
        extent = Box(top, left, rows, columns)
    return Decoded(pixels[::down, ::across], format, mode, height, width, extent, plain and turn == _UPRIGHT)


def _turn(image: Image.Image) -> tuple[bool, int, int]:
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1), _UPRIGHT)
    except Exception:  # noqa: BLE001  # damaged EXIF costs the image only its orientation
        return _UPRIGHT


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
