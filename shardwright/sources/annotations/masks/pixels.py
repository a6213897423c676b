"""A mask's file as numbers. Unlike an image, it keeps its palette's indices and is never scaled to another depth."""

import io
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright.images import kinds, switches
from shardwright.images.decode import decode
from shardwright.images.orientation import upright
from shardwright.images.reject import Unreadable
from shardwright.options.image import ImageOptions

_AS_STORED = ImageOptions(color="native")
_JPEG_TINT = 24  # how far JPEG pulls apart the channels of a gray pixel


class MaskFile(NamedTuple):
    samples: NDArray[Any]  # H×W×1 or H×W×3 of whole numbers, as the pixels are shown
    levels: NDArray[Any] | None  # H×W: the gray levels or the palette's indices; None if it has colours instead
    alpha: NDArray[Any] | None
    lossy: bool
    indexed: bool = False  # `levels` are a palette's indices

    def colours(self) -> NDArray[np.int64]:
        """H×W of 0xRRGGBB."""
        deep = self.samples.dtype == np.uint16 and self.samples.shape[2] == 3
        samples = (self.samples >> 8 if deep else self.samples).astype(np.int64)
        return np.asarray(samples[..., 0] * 0x010101 if samples.shape[2] == 1 else samples @ [0x10000, 0x100, 1])


def _whole(samples: NDArray[Any]) -> NDArray[Any]:
    if samples.dtype.kind != "f":
        return samples
    with np.errstate(all="ignore"):
        whole = samples.astype(np.int32)
    if (whole != samples).any():
        raise Unreadable(f"it holds {samples[whole != samples][0]}, which is no whole number")
    return whole


def _indices(content: bytes, format: str, shown: NDArray[Any], orientation: int) -> NDArray[Any] | None:
    """None where the palette only abbreviates gray levels, as an optimiser leaves it."""
    with switches.for_decoding(_AS_STORED.max_pixels):
        image = kinds.plugin(format)(io.BytesIO(content))
        indices = upright(np.asarray(image), orientation)
    palette = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
    used = np.flatnonzero(np.bincount(indices.ravel()))
    gray = len(palette) > used[-1] and (palette == palette[:, :1]).all() and len(set(palette[used, 0])) == len(used)
    blank = not palette.any()  # as Pillow saves indices that were given no colours
    return None if (gray and not blank) or indices.shape != shown.shape[:2] else indices


def read_mask(content: bytes) -> MaskFile:
    """Raises Unreadable."""
    decoded = decode(content, _AS_STORED)
    samples, alpha, lossy = _whole(decoded.pixels), None, decoded.format in ("JPEG", "HEIC", "AVIF")
    if samples.shape[2] > 4:
        raise Unreadable(f"it has {samples.shape[2]} bands or pages")
    if samples.shape[2] in (2, 4):
        samples, alpha = samples[..., :-1], samples[..., -1]
    if decoded.mode == "P" and (indices := _indices(content, decoded.format, samples, decoded.orientation)) is not None:
        return MaskFile(samples, indices, None, False, indexed=True)
    # What lies under a transparent pixel is not meant, unless the writer forgot the alpha of all of them.
    if alpha is not None and (alpha.any() or (samples == samples[0, 0]).all()):
        samples = samples * (alpha != 0)[..., None]
    levels = samples[..., min(1, samples.shape[2] - 1)]
    if samples.shape[2] == 3:
        tint = max(int(np.abs(samples[..., band].astype(np.int32) - levels).max()) for band in (0, 2))
        if tint > _JPEG_TINT * lossy:
            return MaskFile(samples, None, alpha, lossy)
    return MaskFile(samples, (levels != 0).astype(np.uint8) if decoded.mode == "1" else levels, alpha, lossy)
