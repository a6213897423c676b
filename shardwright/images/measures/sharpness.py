"""The sharpness of prepared images, for validation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_ROWS = 14  # a taller image is read at every n-th row, with at least this many left


def sharpness(images: NDArray[Any]) -> NDArray[np.float32]:
    """The root mean square step between neighbours in a row, of N×H×W×C images of any numeric dtype."""
    # Two steps, which read the rows that earlier versions' statistics came from: the drift check compares with those.
    step = max(1, images.shape[1] // 128)
    some = images[:, step // 2 :: step]
    some = some[:, :: max(1, some.shape[1] // _ROWS)]
    if images.dtype == np.uint8:  # nothing can overflow
        return _root_mean_step(some)
    with np.errstate(all="ignore"):
        values = _root_mean_step(some)
    return np.where(np.isfinite(values), values, np.float32(0))


def _root_mean_step(images: NDArray[Any]) -> NDArray[np.float32]:
    count, height, width, channels = images.shape
    # All rows end to end, since NumPy is slow on short ones. The step from one row to the next is then taken out.
    samples = images.astype(np.float32, order="C").ravel()
    steps = np.empty_like(samples)
    np.subtract(samples[channels:], samples[:-channels], out=steps[:-channels])
    steps.reshape(-1, width, channels)[:, -1] = 0
    by_image = steps.reshape(count, height * width * channels)
    return np.asarray(np.sqrt(np.vecdot(by_image, by_image) / max(1, height * (width - 1) * channels)))
