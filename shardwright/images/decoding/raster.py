"""A header and a raster, which the readers of TIFF, JPEG 2000 and DICOM give, and how their samples become colours."""

from collections.abc import Sequence
from typing import NamedTuple

from shardwright.images.color import Pixels
from shardwright.images.decoding.losses import Loss
from shardwright.images.reject import Unreadable

_NATIVE = "give --color native"


class Header(NamedTuple):
    format: str
    height: int  # as stored, before any EXIF orientation
    width: int
    bands: int  # samples a pixel, with alpha; a palette counts as its colours
    bits: int  # of a sample
    kind: str = "u"  # of a sample, as NumPy has it: "u" for unsigned, "i" for signed, "f" for floating point
    pages: int = 1  # or frames; previews and overviews do not count


class Raster(NamedTuple):
    # Not yet upright. Under --color native, any samples; otherwise uint8 or uint16, gray or RGB, then any alpha.
    pixels: Pixels
    mode: str
    losses: Sequence[Loss] = ()
    orientation: object = 1


def check_samples(header: Header, limit: int) -> None:
    """All bands and pages together may take as much as four channels at the pixel limit."""
    if header.height * header.width * (channels := header.bands * header.pages) > 4 * limit:
        raise Unreadable(
            f"over the pixel limit: {header.height}×{header.width}×{channels} is more than 4 × --max-pixels {limit}"
        )


def mode_of(bands: int) -> str:
    return {1: "L", 3: "RGB"}.get(bands) or f"{bands} channels"


def stretched(samples: Pixels, bits: int) -> Pixels:
    """Unsigned samples of this many bits, over the whole range of their dtype."""
    top, full = 2**bits - 1, 256**samples.itemsize - 1
    if bits > 8:
        return samples << (16 - bits) | samples >> (2 * bits - 16) if bits < 16 else samples
    return samples if top == full else (samples.astype("u2") * full // top).astype(samples.dtype)


def no_range() -> Unreadable:
    return Unreadable(f"no range: signed, 32-bit and floating-point samples have no black and white; {_NATIVE}")


def no_colours(bands: int) -> Unreadable:
    return Unreadable(f"no colours: {bands} bands are neither gray nor RGB; {_NATIVE}")
