"""What became of each remembered image, judged by all the seekers that have it as a candidate."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwright.format import hashing, rows
from shardwright.planning.grouping import look_up, total_by
from shardwright.planning.recall.candidates import By

_NOISE = 0.02  # how much the distances of two copies from one image may differ by chance


def image_hash(candidates: pa.Table) -> hashing.Hashes:
    return rows.array(candidates["image"])


def with_noise(distance: NDArray[np.float32]) -> NDArray[np.float32]:
    """The greatest distance that still counts as equally close."""
    return np.asarray(1.5 * distance + _NOISE)


def judge(candidates: pa.Table, current: int) -> pa.Table:
    """Completes `present`, and says whether the seeker has `replaced` the image.

    It has if the image was in version `current`, is gone now, and no other seeker is clearly more like it. So a name
    counts only for an image that nothing looks like.
    """
    by, distance = rows.array(candidates["by"]), rows.array(candidates["distance"])
    distance = np.where(by == By.NAME, np.inf, distance)
    claims = pa.table(
        {
            "image": candidates["image"],
            "nearest": distance,
            "present": rows.array(candidates["present"]) | (by < By.LOOKS),
        }
    )
    claims = look_up(claims["image"], total_by(claims, ["image"], nearest="min", present="any"), "image")
    present = rows.array(claims["present"])
    just_gone = ~present & (rows.array(candidates["version"]) == current)
    is_nearest = distance <= with_noise(rows.array(claims["nearest"]))
    return rows.put(candidates, present=present, replaced=just_gone & is_nearest)
