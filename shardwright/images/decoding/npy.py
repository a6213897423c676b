"""A NumPy file that holds one image, or one other array. Nothing in it is ever unpickled."""

import io
import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright.errors import dimensions
from shardwright.images.color import Pixels
from shardwright.images.reject import Unreadable

MAGIC = b"\x93NUMPY"
_MOST_AXES = 16


class Layout(NamedTuple):
    stored: tuple[int, ...]
    axes: tuple[int, ...]  # which of the stored axes are the height, the width and the channels
    order: Any
    dtype: np.dtype[Any]
    start: int

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored[axis] for axis in self.axes)


def read_header(content: bytes) -> tuple[tuple[int, ...], Any, np.dtype[Any], int]:
    """The shape, the order, the type, and where the values start."""
    head = io.BytesIO(content)
    try:
        with warnings.catch_warnings(action="ignore"):
            old = np.lib.format.read_magic(head) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            shape, fortran, dtype = read(head)
    except Exception:  # noqa: BLE001 - the header is parsed as Python, in memory, which fails in many ways
        raise Unreadable("damaged: NumPy: its header is invalid") from None
    return shape, "F" if fortran else "C", dtype, head.tell()


def read_layout(content: bytes, channel_axis: str | None = None) -> Layout:
    """Without `channel_axis`, the channels come last, unless the first axis is the shortest and the last is over 4."""
    shape, order, dtype, start = read_header(content)
    if dtype.kind not in "biuf" or dtype.itemsize > 8 or len(shape) not in (2, 3) or min(shape) < 1:
        raise Unreadable(
            f"unsupported array: {dtype.name} of shape {dimensions(shape)} is not H×W or H×W×C real numbers"
        )
    guess = shape[0] < min(shape[1:]) and shape[-1] > 4
    first = len(shape) == 3 and (channel_axis == "first" if channel_axis else guess)
    return Layout((*shape, 1)[:3], (1, 2, 0) if first else (0, 1, 2), order, dtype, start)


def _values(content: bytes, shape: tuple[int, ...], order: Any, dtype: np.dtype[Any], start: int) -> NDArray[Any]:
    if start + math.prod(shape) * dtype.itemsize > len(content):
        raise Unreadable(f"cut off: the NumPy data ends early, in a file of {len(content)} bytes")
    return np.frombuffer(content, dtype, math.prod(shape), start).reshape(shape, order=order)


def read_any(content: bytes) -> NDArray[Any]:
    """Real numbers or booleans of any shape, in native byte order."""
    if not content.startswith(MAGIC):
        raise Unreadable("it is no .npy file; save it with numpy.save")
    shape, order, dtype, start = read_header(content)
    sound = len(shape) <= _MOST_AXES and min(shape, default=0) >= 0 and math.prod(filter(None, shape)) < 2**40
    if dtype.kind not in "biuf" or dtype.itemsize > 8 or not sound:
        raise Unreadable(f"unsupported array: {dtype.name} of shape {dimensions(shape)} is no array of real numbers")
    return _values(content, shape, order, dtype, start).astype(dtype.newbyteorder("="), order="C")


def read_array(content: bytes, channel_axis: str | None = None) -> Pixels:
    """H×W×C in native byte order, with booleans as 0 and 1."""
    stored, axes, order, dtype, start = read_layout(content, channel_axis)
    values = _values(content, stored, order, dtype, start).transpose(axes)
    return np.ascontiguousarray(values, np.uint8 if dtype.kind == "b" else dtype.newbyteorder("="))
