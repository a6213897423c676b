"""Whether labels have anything to do with their images, judged on thumbnails against shuffled labels.

Three accuracies describe the signal, but on ordinary photos they hardly beat chance. So what mostly decides is a far
more sensitive test: whether the classes differ at all in their mean layout, colours or texture.
"""

from collections.abc import Callable, Iterator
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
_COMPONENTS = 10  # principal components of each view
_APART = 2  # standard deviations by which the class means must lie further apart than those of shuffled labels
# Labels are called unrelated only if the sample would have shown a weak signal: this many images in two equal classes.
# Unequal classes need more, and many classes half as many.
_ENOUGH = 500


def _pooled(grids: Floats, side: int) -> Floats:
    count, full, _, channels = grids.shape
    pool = np.kron(np.eye(side), np.ones(full // side))
    down = (pool @ grids.reshape(count, full, -1)).reshape(count, side, full, channels)
    return np.asarray(pool @ down).reshape(count, -1)


def _views(grids: Floats) -> Iterator[Floats]:
    """Each image's layout, its colours wherever they lie, and its texture."""
    count = len(grids)
    grids = grids[..., :3] / (np.abs(grids[..., :3]).max() or 1)
    yield _pooled(grids, 4)
    gray = grids.mean(axis=3, keepdims=True)
    tints = np.concatenate([gray, grids - gray], axis=3).reshape(count, -1, 1 + grids.shape[3])
    ordered = np.sort(tints.swapaxes(1, 2), axis=2)
    yield ordered[..., ordered.shape[2] // 16 :: ordered.shape[2] // 8].reshape(count, -1)  # eight quantiles of each
    steps = (gray - np.roll(gray, shift, axis=(1, 2)) for shift in ((0, 1), (1, 0), (1, 1), (1, -1), (0, 4), (4, 0)))
    yield np.sqrt(np.concatenate([_pooled(np.abs(step), 4) for step in steps], axis=1))


def _components(points: Floats, most: int) -> Floats:
    """The leading principal components, each of length 1."""
    points = points - points.mean(axis=0)
    variances, directions = np.linalg.eigh(points.T @ points)
    kept = np.flatnonzero(variances > 1e-9 * max(variances[-1], 1))[-most:]
    return np.asarray(points @ directions[:, kept] / np.sqrt(variances[kept]))


def _separation(components: Floats, labels: NDArray[Any]) -> float:
    """The share of each component's variance that lies between the classes, summed: Pillai's trace."""
    sizes = np.maximum(np.bincount(labels), 1)
    return float(sum((np.bincount(labels, values) ** 2 / sizes).sum() for values in components.T))


def _lie_apart(grids: Floats, labels: NDArray[Any], seed: int) -> bool:
    views = np.concatenate([_components(view, _COMPONENTS) for view in _views(grids)], axis=1)
    if not views.size:
        return False
    components = _components(views, views.shape[1])
    shuffled = [_separation(components, labels[order]) for order in _orders(len(labels), seed, 4 * _SHUFFLES)]
    return bool(_separation(components, labels) > np.mean(shuffled) + _APART * np.std(shuffled, ddof=1))


def _orders(length: int, seed: int, count: int) -> Iterator[NDArray[np.intp]]:
    positions = np.arange(length, dtype=np.uint64)
    return (np.argsort(hashing.keyed(positions, seed, f"shuffle {i}")) for i in range(count))


def score(grids: Floats, labels: NDArray[Any], seed: int) -> dict[str, Any] | None:
    """The scores of N×32×32×C grids, and a verdict: `related`, `unrelated`, or `unknown` for too small a sample."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    grids, labels = grids[sizes[labels] > 1], labels[sizes[labels] > 1]
    if len(labels) < _AT_LEAST or len(set(labels[:_PAIRED])) < 2:
        return None
    count, points = len(labels), _pooled(grids, _SIDE)
    nearest = metrics._nearest(points)

    scores: dict[str, Callable[[NDArray[Any]], float]] = {
        "nearest_class_mean_accuracy": lambda labels: metrics.nearest_class_mean_accuracy(points, labels),
        "nearest_neighbor_accuracy": lambda labels: float(np.mean(labels[nearest] == labels)),
        "equal_error_rate": lambda labels: metrics.equal_error_rate(points[:_PAIRED], labels[:_PAIRED]),
    }
    values = np.array([scorer(labels) for scorer in scores.values()])
    # With an obvious signal four shuffles are enough, since they only give the level of chance for the report.
    obvious = values[0] > sizes.max() / count + _OBVIOUS
    orders = _orders(count, seed, 4 if obvious else _SHUFFLES)
    shuffled = np.array([[scorer(labels[order]) for scorer in scores.values()] for order in orders])
    chance, margin = shuffled.mean(axis=0), _SIGNIFICANT * shuffled.std(axis=0, ddof=1)
    if obvious or ((values - chance) * (1, 1, -1) > margin).any() or _lie_apart(grids, labels, seed):
        verdict = "related"
    else:
        worth = 2 * count * (1 - np.square(np.bincount(labels) / count).sum())
        verdict = "unrelated" if worth >= _ENOUGH else "unknown"
    return {
        "verdict": verdict,
        "pictures": count,
        "classes": int((sizes > 1).sum()),
        **{name: {"value": rounded(values[i]), "chance": rounded(chance[i])} for i, name in enumerate(scores)},
    }
