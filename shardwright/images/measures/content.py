"""An image's content, inside its uniform borders, as its lowest cosine frequencies in gray.

A border ends softly, between two cells of a small grid, and moves only a little when the pixels change a little. With a
hard threshold the box of a recompressed copy would now and then jump, and the copy would look like another image.

Arrays here are N × axes × ..., with the vertical axis first. Each image gets matrix products of its own, so that its
rounding does not depend on the others.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright.images.color import Pixels
from shardwright.images.preparing.resample import Box, averaged

Floats = NDArray[np.float32]

FREQUENCIES = 12  # on each axis
SMALL = 64  # an image with no longer side has too few pixels to tell a border from JPEG's ripples, and is taken whole

_CELLS = 64  # on each side of the grid
_LUMA = (0.299, 0.587, 0.114)  # JPEG's own weights: it keeps this brightness far better than colour
# A line is border while it varies by less than the first share of the most varied line, and content from the second.
_QUIET, _BUSY = 0.03, 0.15
_FADE = 0.2  # the share of the content at each end that fades out, so that what is left of a border counts for little
_LEAST_CELLS = 10  # narrower content gets some of its border back, or its box would have to be exact to a hair
_SURROUND = 2  # cells around the first round's box: without them a line through a solid shape would look uniform


class Span(NamedTuple):
    start: Floats  # in cells
    end: Floats


def gray(images: Pixels) -> Floats:
    """From N×H×W×C to N×H×W."""
    values, channels = images.astype(np.float32), images.shape[-1]
    if channels == 1:
        return values[..., 0]
    weights = np.array(_LUMA if channels == 3 else [1 / channels] * channels, np.float32)
    return np.asarray((values.reshape(len(images), -1, channels) @ weights).reshape(images.shape[:-1]))


def _cosines(cells: int, span: Span, fade: float) -> Floats:
    """... × cells × frequencies. The first frequency gives the mean, and the others give zero on a flat image."""
    start, length = span.start[..., None], (span.end - span.start)[..., None]
    along = ((np.arange(0.5, cells, dtype=np.float32) - start) / length).clip(0, 1)
    inside = np.minimum(along, 1 - along) / np.maximum(fade, 1 / length)
    weights = np.square(np.sin(np.pi / 2 * inside.clip(0, 1)))[..., None, :]
    weights /= weights.sum(axis=-1, keepdims=True)
    waves = np.cos(np.pi * np.arange(FREQUENCIES, dtype=np.float32)[:, None] * along[..., None, :])
    waves[..., 1:, :] -= np.vecdot(waves[..., 1:, :], weights)[..., None]
    return np.ascontiguousarray((waves * weights).swapaxes(-1, -2))


@functools.lru_cache(maxsize=2 * SMALL)
def _whole_cosines(cells: int, fade: float) -> Floats:
    return _cosines(cells, Span(np.zeros((), np.float32), np.array(cells, np.float32)), fade)


@functools.cache
def _blur(cells: float) -> Floats:
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(_CELLS), np.arange(_CELLS)) / cells) ** 2).round(6)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _busy_span(lines: Floats, cosines: Floats, surround: int) -> Span:
    """From the first line that varies to the last. Only low frequencies count, which recompression leaves alone."""
    waves = _blur(1) @ (lines @ cosines)
    variation = np.sqrt(np.vecdot(waves[..., 1:], waves[..., 1:]))
    busy = (variation / variation.max(axis=2, keepdims=True) - _QUIET) / (_BUSY - _QUIET)
    # Stripes vary along one axis only. Along the other, what varies is rounding noise, and nothing is left out.
    striped = variation.max(axis=2) <= 1e-4 * np.abs(waves[..., 0]).max(axis=2)
    busy[striped] = 1
    busy = busy.clip(0, 1)
    start = _CELLS - np.maximum.accumulate(busy, axis=2).sum(axis=2)
    end = np.maximum.accumulate(busy[..., ::-1], axis=2).sum(axis=2)
    middle, half = (start + end) / 2, np.maximum((end - start) / 2 + surround, _LEAST_CELLS / 2)
    return Span((middle - half).clip(0, _CELLS), (middle + half).clip(0, _CELLS))


def of_small(images: Pixels) -> Floats:
    """N × frequencies × frequencies, of whole N×H×W×C images."""
    down, across = (_whole_cosines(side, _FADE) for side in images.shape[1:3])
    return np.asarray(down.T @ (gray(images) @ across))


class Grid(NamedTuple):
    cells: Pixels  # with the image's channels
    corners: tuple[tuple[float, float], tuple[float, float]]  # (start, end) × axes of where the image lies in them


def grid(pixels: Pixels, extent: Box | None) -> Grid:
    """Of an H×W×C image."""
    height, width = pixels.shape[:2]
    top, left, rows, columns = extent or (0, 0, height, width)
    down, across = _CELLS / height, _CELLS / width
    corners = (top * down, left * across), ((top + rows) * down, (left + columns) * across)
    return Grid(averaged(pixels, _CELLS, _CELLS), corners)


def of_grids(grids: Sequence[Grid]) -> Floats:
    """N × frequencies × frequencies, of the content of images that have the same channels."""
    cells = gray(np.array([each.cells for each in grids]))
    extents = np.array([each.corners for each in grids], np.float32)
    lines = np.stack([cells, cells.swapaxes(1, 2)], axis=1)
    # Two rounds, since a page's margins are uniform only once the bars that cross them are gone.
    outer = _busy_span(lines, _whole_cosines(_CELLS, 0), _SURROUND)
    start, end = _busy_span(lines, _cosines(_CELLS, outer, 0)[:, ::-1], 0)
    cosines = _cosines(_CELLS, Span(np.maximum(start, extents[:, 0]), np.minimum(end, extents[:, 1])), _FADE)
    cosines = _blur(0.6) @ cosines  # detail as fine as a cell depends on how a copy was resized
    return np.asarray(cosines[:, 0].swapaxes(1, 2) @ (cells @ cosines[:, 1]))
