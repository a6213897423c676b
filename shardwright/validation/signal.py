"""Whether labels have anything to do with their pictures: three scores on thumbnails, each against shuffled labels."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright import hashing, metrics
from shardwright.validation.distribution import Floats, rounded

_SIDE = 8  # of a thumbnail
_AT_LEAST = 100  # pictures
_PAIRED = 300  # pictures whose pairs give the equal error rate
_SHUFFLES = 24
_SIGNIFICANT = 3  # standard deviations of a score under shuffled labels
_NOTICEABLE = 0.1  # a sample that could not show an accuracy this far above chance says nothing


def label_signal(grids: Floats, labels: NDArray[Any], seed: int) -> dict[str, Any] | None:
    """The scores of N×32×32×C grids, and a verdict: `related`, `unrelated`, or `unknown` for too small a sample."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    grids, labels = grids[sizes[labels] > 1], labels[sizes[labels] > 1]
    if len(labels) < _AT_LEAST or (sizes > 1).sum() < 2:
        return None
    count, side, _, channels = grids.shape
    pool = np.kron(np.eye(_SIDE), np.ones(side // _SIDE))
    points = (pool @ (pool @ grids.reshape(count, side, -1)).reshape(count, _SIDE, side, channels)).reshape(count, -1)
    nearest = metrics._nearest(points)

    @functools.cache
    def order(shuffle: int) -> NDArray[np.intp]:
        return np.argsort(hashing.keyed(np.arange(count, dtype=np.uint64), seed, f"shuffle {shuffle}"))

    def score(function: Callable[[NDArray[Any]], float], sign: int = 1) -> dict[str, float]:
        value = function(labels)
        chance = np.array([function(labels[order(shuffle)]) for shuffle in range(_SHUFFLES)])
        bar = chance.mean() + sign * _SIGNIFICANT * chance.std(ddof=1)
        return {"value": rounded(value), "chance": rounded(chance.mean()), "significant_beyond": rounded(bar)}

    means = score(lambda labels: metrics.nearest_class_mean_accuracy(points, labels))
    neighbours = score(lambda labels: float(np.mean(labels[nearest] == labels)))
    errors = score(lambda labels: metrics.equal_error_rate(points[:_PAIRED], labels[:_PAIRED]), -1)
    if any(s["value"] > s["significant_beyond"] for s in (means, neighbours)) or (
        errors["value"] < errors["significant_beyond"]
    ):
        verdict = "related"
    else:
        verdict = "unrelated" if means["significant_beyond"] - means["chance"] <= _NOTICEABLE else "unknown"
    return {
        "verdict": verdict,
        "pictures": count,
        "classes": int((sizes > 1).sum()),
        "nearest_class_mean_accuracy": means,
        "nearest_neighbor_accuracy": neighbours,
        "equal_error_rate": errors,
    }
