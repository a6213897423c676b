"""The sums from which a dataset's mean and standard deviation follow."""

import numkong
import numpy as np
from numpy.typing import NDArray

from shardwright.images.color import DEPTHS, Pixels

Sums = tuple[NDArray[np.float64], NDArray[np.float64]]

_BLOCK = 2**16  # samples at a time, which stay in the processor's cache
_SMALL = 2048  # samples. Images up to this size are summed many at a time
_ROWS = 256  # at a time, of a 16-bit image


def channel_sums(images: Pixels) -> Sums:
    """Each image's sum and sum of squares by channel: N×H×W×C to two N×C. Exact for 8 and 16 bits."""
    count, height, width, channels = images.shape
    is_large = height * width * channels > _SMALL
    if images.dtype == np.uint8 and count:
        return _by_channels(images) if is_large else _of_small_bytes(images)
    sums, squares = np.empty((2, count, channels))
    by_rows = is_large and images.dtype == np.uint16
    step = max(1, _BLOCK // (height * width * channels))
    for at in range(0, count, step):
        block = images[at : at + step]
        sums[at : at + step], squares[at : at + step] = _by_rows(block) if by_rows else _by_planes(block)
    return sums, squares


def _by_channels(images: Pixels) -> Sums:
    flat = np.ascontiguousarray(images).reshape(len(images), -1, images.shape[3])
    found = np.array([[numkong.moments(channel) for channel in image.T] for image in flat], np.float64)
    return found[..., 0], found[..., 1]


def _of_small_bytes(images: Pixels) -> Sums:
    count, height, width, channels = images.shape
    planes = np.ascontiguousarray(np.moveaxis(images, 3, 1)).reshape(count * channels, height * width)
    sums, squares = np.asarray(numkong.sum(planes, axis=1), np.float64), np.asarray(numkong.dot(planes, planes))
    return sums.reshape(count, channels), squares.reshape(count, channels)


def _by_planes(images: Pixels) -> Sums:
    # (N, H, W, C) -> (N, C, H·W). NumPy adds along a contiguous axis in an order that depends on its length alone.
    planes = np.moveaxis(images, 3, 1).astype(np.float64, order="C").reshape(len(images), images.shape[3], -1)
    if images.dtype in DEPTHS:  # these sums are exact in any order, so BLAS may choose its own
        return planes @ np.ones(planes.shape[2]), np.vecdot(planes, planes)
    with np.errstate(over="ignore", invalid="ignore"):  # validation reports values that are not finite
        return planes.sum(axis=2), np.square(planes, out=planes).sum(axis=2)


def _by_rows(images: Pixels) -> Sums:
    """Adds whole rows to each other in narrow integers, which never takes the channels apart."""
    count, height, width, channels = images.shape
    columns = np.zeros((2, count, width * channels), np.uint64)
    for top in range(0, height, _ROWS):
        rows = images[:, top : top + _ROWS].reshape(count, -1, width * channels).astype(np.uint32)
        columns[0] += rows.sum(axis=1, dtype=np.uint32)
        columns[1] += np.multiply(rows, rows, out=rows).sum(axis=1, dtype=np.uint64)
    totals = np.stack([columns[..., channel::channels].sum(axis=2) for channel in range(channels)], axis=2)
    return totals[0].astype(np.float64), totals[1].astype(np.float64)
