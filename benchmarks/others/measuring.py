"""The three passes over a photo's pixels that Shardwright's checks rest on, as bare library calls."""

import functools
import types

import numkong
import numpy as np
import pic_scale
import xxhash


@functools.cache
def _shrinking(size: tuple[int, int]) -> pic_scale.Plan:
    return pic_scale.Plan(size, (64, 64), pic_scale.Resampling.BILINEAR, "RGB", workers=1)


def measure(whole: np.ndarray, stored: np.ndarray) -> None:
    """A grid of the whole image for near copies; of the stored one, a hash for duplicates and the channels' sums."""
    size = whole.shape[1], whole.shape[0]
    _shrinking(size).resize(types.SimpleNamespace(mode="RGB", size=size, tobytes=whole.tobytes))
    xxhash.xxh3_128_digest(stored.data)
    for channel in stored.reshape(-1, 3).T:
        numkong.moments(channel)
