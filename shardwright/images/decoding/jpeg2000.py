"""JPEG 2000, through imagecodecs. Pillow cuts its colour to 8 bits, and reads at most four bands."""

import re
import struct

import imagecodecs
import numpy as np
from PIL import Image

from shardwright.images.color import with_depth
from shardwright.images.decoding.raster import Header, Raster, check_samples, mode_of, no_colours, no_range, stretched
from shardwright.images.reject import Unreadable, check_pixels
from shardwright.options.image import ImageOptions

_START = b"\xff\x4f\xff\x51"  # of the codestream, whose first segment gives the sizes
_CMYK = re.compile(rb"colr\x01..\0\0\0\x0c", re.DOTALL)  # the box that names the colour space
_SIZES = struct.Struct(">8x4I16xHB")


def read_header(content: bytes) -> Header:
    start = 0 if content.startswith(_START) else content.find(_START, max(0, content.find(b"jp2c")))
    if start < 0 or start + _SIZES.size > len(content):
        raise EOFError("truncated")
    right, bottom, left, top, bands, depth = _SIZES.unpack_from(content, start)
    signed, highest_bit = divmod(depth, 128)
    height, width = max(0, bottom - top), max(0, right - left)
    return Header("JPEG2000", height, width, bands, highest_bit + 1, "i" if signed else "u")


def read(content: bytes, options: ImageOptions) -> Raster:
    header = read_header(content)
    check_pixels(header.height, header.width, options.max_pixels)
    check_samples(header, options.max_pixels)
    try:
        pixels = np.atleast_3d(imagecodecs.jpeg2k_decode(content, planar=False, numthreads=1))
    except NotImplementedError:
        raise Unreadable("unsupported JPEG 2000: its bands differ in size or depth; convert it to TIFF") from None
    bands = pixels.shape[2]
    if options.color == "native":
        return Raster(pixels, mode_of(bands))
    if header.kind != "u" or header.bits > 16:
        raise no_range()
    if bands > 4:
        raise no_colours(bands)
    # A palette gives colours of its own depth.
    pixels = stretched(pixels, header.bits) if bands == header.bands else pixels
    if bands == 4 and _CMYK.search(content, 0, content.find(_START)):
        inks = Image.frombytes("CMYK", (header.width, header.height), with_depth(pixels, "uint8").tobytes())
        return Raster(np.asarray(inks.convert("RGB")), "CMYK")
    return Raster(pixels, mode_of(bands))
