"""What the rules for files can leave out of an image. The index stores these names, in its column `discarded`."""

from enum import StrEnum

import numpy as np

from shardwright.images.color import Pixels


class Loss(StrEnum):
    DEPTH = "depth"  # the low byte of 16-bit samples
    WINDOW = "window"  # DICOM values outside the window that a viewer shows
    BANDS = "bands"  # samples besides the colours and alpha
    PAGES = "pages"  # further pages of the same form
    FRAMES = "frames"  # an animation's frames, or pages of another form; no option keeps these
    ALPHA = "alpha"
    ALPHA_BAND = "alpha_band"  # alpha that is nowhere near a cut-out, and so probably a band such as infrared


def loses_depth(pixels: Pixels) -> bool:
    """Whether 8 bits hold less than these 16. They do not where 8-bit values were only shifted or stretched."""
    high, low = pixels >> 8, pixels & 255
    return bool(low.any() and (low != high).any())


def alpha_loss(alpha: Pixels) -> list[Loss]:
    top = np.iinfo(alpha.dtype).max
    if alpha.min() == top:
        return []
    translucent = np.count_nonzero((alpha > 0) & (alpha < top))
    return [Loss.ALPHA_BAND if 2 * translucent > alpha.size else Loss.ALPHA]
