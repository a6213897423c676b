"""The scalars that validation needs from each image, besides its channel sums.

The signature is a perceptual hash with magnitudes: the image's lowest cosine frequencies, which resizing and
recompression leave alone, scaled to unit length and projected on fixed random directions. The distance between two
signatures estimates that between the images, and the signs name a bucket. Indexes store it, so changing any constant
here needs a new column name.
"""

import functools
import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.format.rows import SIGNATURE_BYTES

SIGNATURE_SCALE = 48  # the root mean square of a signature's int8 values

_FREQUENCIES = 12  # on each axis
_ROWS = 128  # a taller image is read at every n-th row, with at least this many left
_SHARPNESS_ROWS = 14
_LUMA = (0.299, 0.587, 0.114)  # JPEG's own weights: it keeps this brightness far better than colour


@functools.lru_cache(maxsize=256)
def _cosines(length: int, step: int = 1) -> NDArray[np.float32]:
    """Frequencies × samples. Each row but the first sums to zero, so a flat image has no other frequency."""
    centres = (np.arange(step // 2, length, step) + 0.5) / length
    basis = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), centres))
    basis[1:] -= basis[1:].mean(axis=1, keepdims=True)
    basis[length:] = 0
    return np.asarray(basis / len(centres), np.float32)


@functools.lru_cache(maxsize=256)
def _across(width: int, channels: int) -> NDArray[np.float32]:
    """(Width × channels) × frequencies: turns a row to gray and transforms it in one product."""
    gray = _LUMA if channels == 3 else (1 / channels,) * channels
    return np.kron(_cosines(width).T, np.array(gray, np.float32)[:, None]).astype(np.float32)


@functools.cache
def _directions() -> NDArray[np.float32]:
    """Frequencies² × SIGNATURE_BYTES. Finer frequencies weigh more: they tell look-alikes apart."""
    stream = hashlib.shake_128(b"signature").digest(_FREQUENCIES**2 * SIGNATURE_BYTES // 8)
    signs = np.unpackbits(np.frombuffer(stream, np.uint8)).reshape(-1, SIGNATURE_BYTES) * 2.0 - 1
    weights = np.hypot(*np.indices((_FREQUENCIES, _FREQUENCIES))).reshape(-1, 1)
    return np.asarray(signs * weights, np.float32)


def _root_mean_square(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Of each N×1×K row."""
    return np.asarray(np.sqrt((rows @ rows.transpose(0, 2, 1))[:, 0, 0] / max(1, rows.shape[2])))


def measure(images: NDArray[Any]) -> dict[str, Any]:
    """A column for each of MEASURES, from prepared images of one shape: N×H×W×C, of any numeric dtype."""
    count, height, width, channels = images.shape
    step = max(1, height // _ROWS)
    # Each image gets a matrix product of its own, so that its rounding does not depend on the rest of the batch.
    with np.errstate(all="ignore"):
        rows = images[:, step // 2 :: step].astype(np.float32, order="C").reshape(count, -1, width * channels)
        spectrum = _cosines(height, step) @ rows @ _across(width, channels)
        projected = spectrum.reshape(count, 1, -1) @ _directions()
        amplitude = _root_mean_square(projected)
        unit = projected[:, 0] * (SIGNATURE_SCALE / amplitude[:, None])
        some = rows[:, :: max(1, rows.shape[1] // _SHARPNESS_ROWS)]
        sharpness = _root_mean_square((some[..., channels:] - some[..., :-channels]).reshape(count, 1, -1))
    for values in (unit, amplitude, sharpness):
        values[~np.isfinite(values)] = 0
    signatures = np.rint(unit).clip(-127, 127).astype(np.int8)
    return {
        "signature": signatures.view(f"V{SIGNATURE_BYTES}")[:, 0].tolist(),
        "amplitude": amplitude,
        "sharpness": sharpness,
    }
