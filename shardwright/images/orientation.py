"""EXIF orientation: how a file's stored pixels become the upright ones."""

from typing import Any

from numpy.typing import NDArray

UPRIGHT = 1
RESHAPED = 0  # in place of an orientation: --transform changed the size, so nothing in the source can be placed on it

# By orientation: whether to swap the axes, and then the steps down and across.
TURNS = {
    UPRIGHT: (False, 1, 1),
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def known(tag: object) -> int:
    """The orientation that an EXIF value stands for. Anything else is upright."""
    return int(tag) if isinstance(tag, int) and tag in TURNS else UPRIGHT


def upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    swap, down, across = TURNS[orientation]
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across]
