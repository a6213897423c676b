"""Whether labels have anything to do with their images: three scores on thumbnails, each against shuffled labels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright import metrics
from shardwright.format import hashing
from shardwright.validation.statistics.distribution import Floats, rounded

_SIDE = 8  # of the thumbnails that are scored
_AT_LEAST = 100  # fewer images are not scored
_PAIRED = 300  # images whose pairs give the equal error rate
_SHUFFLES = 24
_SIGNIFICANT = 3  # a score counts when it lies this many standard deviations from those of shuffled labels
_OBVIOUS = 0.2  # an accuracy this far above always guessing the largest class needs no such test
# Labels are called unrelated only if the sample is large enough to have shown a weak signal: an accuracy a sixth of
# the way from chance to perfect, or 2.5 times chance, whichever is lower.
_NOTICEABLE, _NOTICEABLE_TIMES = 1 / 6, 2.5


def score(grids: Floats, labels: NDArray[Any], seed: int) -> dict[str, Any] | None:
    """The scores of N×32×32×C grids, and a verdict: `related`, `unrelated`, or `unknown` for too small a sample."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    grids, labels = grids[sizes[labels] > 1], labels[sizes[labels] > 1]
    if len(labels) < _AT_LEAST or len(set(labels[:_PAIRED])) < 2:
        return None
    count, side, _, channels = grids.shape
    pool = np.kron(np.eye(_SIDE), np.ones(side // _SIDE))
    points = (pool @ (pool @ grids.reshape(count, side, -1)).reshape(count, _SIDE, side, channels)).reshape(count, -1)
    nearest = metrics._nearest(points)

    scores: dict[str, Callable[[NDArray[Any]], float]] = {
        "nearest_class_mean_accuracy": lambda labels: metrics.nearest_class_mean_accuracy(points, labels),
        "nearest_neighbor_accuracy": lambda labels: float(np.mean(labels[nearest] == labels)),
        "equal_error_rate": lambda labels: metrics.equal_error_rate(points[:_PAIRED], labels[:_PAIRED]),
    }
    values = np.array([scorer(labels) for scorer in scores.values()])
    # With an obvious signal four shuffles are enough, since they only give the level of chance for the report.
    obvious = values[0] > sizes.max() / count + _OBVIOUS
    positions = np.arange(count, dtype=np.uint64)
    orders = (np.argsort(hashing.keyed(positions, seed, f"shuffle {i}")) for i in range(4 if obvious else _SHUFFLES))
    shuffled = np.array([[scorer(labels[order]) for scorer in scores.values()] for order in orders])
    chance, margin = shuffled.mean(axis=0), _SIGNIFICANT * shuffled.std(axis=0, ddof=1)
    if obvious or ((values - chance) * (1, 1, -1) > margin).any():
        verdict = "related"
    else:
        noticeable = min(_NOTICEABLE * (1 - chance[0]), (_NOTICEABLE_TIMES - 1) * chance[0])
        verdict = "unrelated" if margin[0] <= noticeable else "unknown"
    return {
        "verdict": verdict,
        "pictures": count,
        "classes": int((sizes > 1).sum()),
        **{name: {"value": rounded(values[i]), "chance": rounded(chance[i])} for i, name in enumerate(scores)},
    }
