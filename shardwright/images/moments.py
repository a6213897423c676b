"""The sums from which a dataset's mean and standard deviation follow."""

import numpy as np
from numpy.typing import NDArray

from shardwright.images.color import Pixels


def channel_sums(pictures: Pixels) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each picture's sum and sum of squares by channel: N×H×W×C to two N×C."""
    values = pictures.reshape(len(pictures), -1, pictures.shape[3]).transpose(0, 2, 1).astype(np.float64, order="C")
    return values.sum(axis=2), (values * values).sum(axis=2)
