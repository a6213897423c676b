"""Gray, RGB and CMYK TIFFs of 8 to 16 bits, through tifffile. Pillow garbles or refuses many of their layouts."""

import io
from typing import NamedTuple

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT

from shardwright.images.color import Pixels
from shardwright.images.header import Header
from shardwright.images.reject import Unreadable, check_pixels

# Pillow's name for the colours, their number, and the most samples that a pixel may have with its extra ones.
_COLORS: dict[int, tuple[str, int, int]] = {
    PHOTOMETRIC.MINISWHITE: ("L", 1, 2),
    PHOTOMETRIC.MINISBLACK: ("L", 1, 2),
    PHOTOMETRIC.RGB: ("RGB", 3, 6),
    PHOTOMETRIC.SEPARATED: ("CMYK", 4, 6),
}
_USUAL_TILE = 4096**2  # pixels. A small image may lie in a tile that is larger than --max-pixels.


class Page(NamedTuple):
    pixels: Pixels  # as stored, not yet upright; uint8 or uint16; gray or RGB, then alpha if there is any
    mode: str
    orientation: object


def read_header(content: bytes) -> Header:
    with tifffile.TiffFile(io.BytesIO(content), is_scanimage=False) as file:
        page = file.pages.first
        bands = 3 if page.photometric == PHOTOMETRIC.PALETTE else page.samplesperpixel
        kind = {SAMPLEFORMAT.INT: "i", SAMPLEFORMAT.IEEEFP: "f"}.get(page.sampleformat, "u")
        pages = sum(not (other.is_reduced or other.is_mask) for other in file.pages) or 1
        return Header("TIFF", page.imagelength, page.imagewidth, bands, int(np.max(page.bitspersample)), kind, pages)


def read_tiff(content: bytes, max_pixels: int) -> Page | None:
    """The first page, or None for the kinds that are Pillow's: palette, under 8 bits, JPEG, YCbCr and Lab."""
    with tifffile.TiffFile(io.BytesIO(content), is_scanimage=False) as file:
        if not file.pages:
            raise ValueError("it has no image directory")
        page = file.pages.first
        check_pixels(page.imagelength * page.imagedepth, page.imagewidth, max_pixels)
        check_pixels(page.tilelength * page.tiledepth or 1, page.tilewidth or 1, max(max_pixels, _USUAL_TILE))
        bits = page.bitspersample
        if not isinstance(bits, int):  # another depth for each channel
            return None
        if page.sampleformat not in (SAMPLEFORMAT.UINT, SAMPLEFORMAT.VOID) or bits > 16:
            raise Unreadable(
                "no range: signed, 32-bit and floating-point samples have no black and white; use NumPy files"
            )
        mode, colors, most = _COLORS.get(page.photometric, ("", 0, 0))
        jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
        if bits < 8 or jpeg or not colors <= page.samplesperpixel <= most:
            return None
        _check_segments(page, len(content))
        # (planes, depth, H, W, interleaved samples) -> (H, W, samples). Either the planes or the samples are 1.
        stored = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = np.moveaxis(stored, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
        orientation = page.tags.valueof("Orientation")

    if 8 < bits < 16:
        samples = samples << (16 - bits) | samples >> (2 * bits - 16)
    # A fourth sample that nothing describes is alpha, as old programs wrote it.
    extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA if mode == "RGB" else None
    pixels, alpha = samples[..., :colors], samples[..., colors : colors + 1 if extra else colors]
    top = np.iinfo(samples.dtype).max
    if alpha.size and extra == EXTRASAMPLE.ASSOCALPHA:  # the colours are premultiplied by alpha
        pixels = _scaled(np.minimum(pixels, alpha), top, np.maximum(alpha, 1))
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = ~pixels
    elif mode == "CMYK":
        pixels = _scaled(~pixels[..., :3], ~pixels[..., 3:], top)
    if alpha.size:
        return Page(np.concatenate([pixels, alpha], axis=2), mode + "A", orientation)
    return Page(pixels, "I;16" if mode == "L" and bits > 8 else mode, orientation)


def _check_segments(page: tifffile.TiffPage, size: int) -> None:
    """tifffile fills a strip or tile that the file lacks with zeros."""
    offsets, lengths = page.dataoffsets, page.databytecounts
    if min(len(offsets), len(lengths)) < np.prod(page.chunked):
        raise ValueError("some strips or tiles are missing")
    for offset, length in zip(offsets, lengths, strict=False):
        if offset + length > size:
            raise ValueError("truncated")
        if bool(offset) != bool(length) and not page.is_contiguous:  # both are 0 for the empty tiles of a sparse file
            raise ValueError("a strip or tile has no data")


def _scaled(values: Pixels, times: Pixels | int, over: Pixels | int) -> Pixels:
    return np.asarray((values.astype(np.uint32) * times + over // 2) // over, values.dtype)
