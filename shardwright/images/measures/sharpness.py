"""The sharpness of prepared images, for validation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_ROWS = 14  # a taller image is read at every n-th row, with at least this many left


def sharpness(images: NDArray[Any]) -> NDArray[np.float32]:
    """The root mean square step between neighbours in a row, of N×H×W×C images of any numeric dtype."""
    count, height, width, channels = images.shape
    # Two steps, which read the rows that earlier versions' statistics came from: the drift check compares with those.
    step = max(1, height // 128)
    some = images[:, step // 2 :: step]
    some = some[:, :: max(1, some.shape[1] // _ROWS)]
    with np.errstate(all="ignore"):
        rows = some.astype(np.float32, order="C").reshape(count, -1, width * channels)
        steps = (rows[..., channels:] - rows[..., :-channels]).reshape(count, -1)
        values = np.sqrt(np.vecdot(steps, steps) / max(1, steps.shape[1]))
    return np.where(np.isfinite(values), values, np.float32(0))
