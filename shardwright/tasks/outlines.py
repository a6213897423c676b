"""An object's outline as pixels. pycocotools fills it, so that the mask is the one that COCO's evaluation uses."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco

from shardwright.tasks.annotation import Fault, Object, Outline, Size
from shardwright.tasks.geometry import alike, written

# pycocotools' C code trusts its input. A run has at most six characters, of which only the last is below "P".
_COMPRESSED = re.compile(r"(?:[P-o]{0,5}[0-O])+")
_MOST_PIXELS = 2**30
_FARTHEST = 10  # sides of the image. pycocotools takes memory for every pixel of an edge, in the image or not


def fill(item: Object, extent: Size, frame: Size, faults: list[Fault]) -> NDArray[Any]:
    """0 and 1 over the frame, at some scale. `item.box` is in shares, and stands in for an outline that is no use."""
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of its use of NumPy
            return _filled(item.outline, extent, frame)
    except ValueError as error:
        faults.append(Fault("outline", f"an object of {item.label} {error}; its mask is its box"))
    ymin, xmin, ymax, xmax = (share * frame[at % 2] for at, share in enumerate(item.box))
    mask = np.zeros(frame, np.uint8)
    mask[int(ymin) : math.ceil(ymax), int(xmin) : math.ceil(xmax)] = 1
    return mask


def _filled(outline: Outline | None, extent: Size, frame: Size) -> NDArray[Any]:
    if isinstance(outline, np.ndarray):
        _check_size((len(outline), outline.shape[1]), frame)
        return np.asarray(outline != 0)
    return _runs(outline, frame) if isinstance(outline, Mapping) else _polygons(outline or (), extent, frame)


def _check_size(size: Size, frame: Size) -> None:
    if not alike(size, frame) or math.prod(size) > _MOST_PIXELS:
        raise ValueError(f"has a mask that is {written(size)}, in an image that is {written(frame)}")


def _polygons(polygons: Sequence[Sequence[float]], extent: Size, frame: Size) -> NDArray[Any]:
    try:
        # Two points enclose nothing, and pycocotools would take them for a box.
        corners = [np.array(flat, np.float64).reshape(-1, 2) for flat in polygons if len(flat) >= 6]
    except (TypeError, ValueError, OverflowError, KeyError):
        raise ValueError("has a polygon that is no list of x and y") from None
    if not corners:
        raise ValueError("has no outline")
    if not all((np.abs(points) <= _FARTHEST * max(extent)).all() for points in corners):
        raise ValueError("has a polygon far outside the image")
    scale = frame[1] / extent[1], frame[0] / extent[0]
    runs = coco.frPyObjects([(points * scale).ravel().tolist() for points in corners], *frame)
    return np.asarray(coco.decode(coco.merge(runs)))


def _runs(outline: Mapping[str, Any], frame: Size) -> NDArray[Any]:
    size, counts, damaged = outline.get("size"), outline.get("counts"), ValueError("has a damaged RLE mask")
    if not (isinstance(size, list | tuple) and [type(side) for side in size] == [int, int]):
        raise damaged
    _check_size((size[0], size[1]), frame)
    if isinstance(counts, list) and all(type(n) is int and n >= 0 for n in counts) and sum(counts) == math.prod(size):
        return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(size, order="F")
    if not (isinstance(counts, str) and _COMPRESSED.fullmatch(counts) and len(counts) <= 6 * (math.prod(size) + 1)):
        raise damaged
    runs = {"size": list(size), "counts": counts.encode()}
    try:
        mask = np.asarray(coco.decode(runs))
    except ValueError:
        raise damaged from None
    # Runs that end early leave the rest of the mask as whatever was in memory, and then do not come back the same.
    if coco.encode(np.asfortranarray(np.minimum(mask, 1)))["counts"] != runs["counts"]:
        raise damaged
    return mask
