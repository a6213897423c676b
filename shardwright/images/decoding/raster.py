"""What the readers of TIFF, JPEG 2000 and DICOM give, and how their samples become colours."""

from collections.abc import Sequence
from typing import NamedTuple

from shardwright.images.color import Pixels
from shardwright.images.decoding.losses import Loss
from shardwright.images.reject import Unreadable

_NATIVE = "give --color native"


class Raster(NamedTuple):
    # Not yet upright. Under --color native, any samples; otherwise uint8 or uint16, gray or RGB, then any alpha.
    pixels: Pixels
    mode: str
    losses: Sequence[Loss] = ()
    orientation: object = 1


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
