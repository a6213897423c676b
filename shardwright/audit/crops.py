"""Whether one image is a crop or a mirror image of another, by sliding its detail over the other's at many scales."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import fft, ndimage

_SIDE = 64  # pixels at which images are compared
_SCALES = np.geomspace(1, 0.5, 24)  # of the crop's side, in steps that move its corners by under a pixel
_MARGIN = 0.15  # of each side, left out: two centre crops of one scene need not lie inside one another
_MIN_CORRELATION = 0.8
_MIN_SMALL_CORRELATION = 0.97  # under _SIDE pixels, where little but the outline is left to compare
_MISMATCH_SHARE = 1 / 3  # of a look-alike's, at most


def _detail(gray: Image.Image, scale: float) -> NDArray[np.float32]:
    """Without the broad shapes that look-alikes share, and the finest grain, which resizing changes."""
    size = (max(1, round(gray.width * scale)), max(1, round(gray.height * scale)))
    pixels = np.asarray(gray.resize(size, Image.Resampling.BICUBIC))
    return np.asarray(ndimage.gaussian_filter(pixels, 0.6) - ndimage.gaussian_filter(pixels, 1.5))


def _best_inside(whole: Image.Image, part: Image.Image) -> float:
    """The highest correlation of the middle of `part`, or of its mirror image, with any window of `whole`."""
    side = min(_SIDE, max(whole.size))
    scene = _detail(whole, side / max(whole.size)).astype(np.float64)
    spectrum = fft.rfft2(scene)
    squares = np.pad(scene**2, ((1, 0), (1, 0))).cumsum(0).cumsum(1)
    # At scale 1 the part is as large as it can be inside the whole.
    fitting = min(scene.shape[0] / part.height, scene.shape[1] / part.width)
    best = 0.0
    for scale in _SCALES:
        window = _detail(part, fitting * scale)
        top, left = (round(length * _MARGIN) for length in window.shape)
        window = window[top : window.shape[0] - top, left : window.shape[1] - left]
        height, width = window.shape
        if min(height, width) < 16 or window.std() < 0.5:  # too little to tell a copy from chance
            continue
        energy = (
            squares[height:, width:]
            - squares[:-height, width:]
            - squares[height:, :-width]
            + squares[:-height, :-width]
        )
        products = fft.irfft2(spectrum * fft.rfft2([window, window[:, ::-1]], scene.shape).conj(), scene.shape)
        products = products[:, : energy.shape[0], : energy.shape[1]]
        best = max(best, float((products / np.sqrt(energy.clip(1) * (window**2).sum())).max()))
    return best


def likeness(one: Image.Image, other: Image.Image) -> float:
    """From 0 to 1, where either image is a crop of the other."""
    one, other = (image.convert("F") for image in (one, other))
    for image in (one, other):
        image.thumbnail((2 * _SIDE, 2 * _SIDE))
    return max(_best_inside(one, other), _best_inside(other, one))


def same_scene(one: Image.Image, other: Image.Image, look_alikes: Iterable[Image.Image] = ()) -> bool:
    """`look_alikes` of `one` show how well images match by chance, which for goods on a plain ground is very well."""
    found = likeness(one, other)
    if found < (_MIN_CORRELATION if min(max(one.size), max(other.size)) >= _SIDE else _MIN_SMALL_CORRELATION):
        return False
    return all(1 - found <= _MISMATCH_SHARE * (1 - likeness(one, control)) for control in look_alikes)
