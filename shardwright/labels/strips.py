"""Going through a mask some rows at a time. Counting and comparing take eight bytes a pixel, and a mask has one."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PIXELS = 2**20


def strips(shape: Sequence[int]) -> Iterator[slice]:
    step = max(1, _PIXELS // max(1, shape[1]))
    return (slice(start, start + step) for start in range(0, shape[0], step))


def histogram(mask: NDArray[Any]) -> NDArray[np.int64]:
    """How many pixels of a mask of bytes have each of the 256 values."""
    counts = np.zeros(256, np.int64)
    for rows in strips(mask.shape):
        counts += np.bincount(mask[rows].ravel(), minlength=256)
    return counts
