"""How well embeddings separate their classes: three scores that need no training, and the distances behind them.

Embeddings are N×D, or N×anything, which is flattened. Labels are N numbers or strings, each of which names a
class. Multi-hot vectors, boxes and masks are refused, and what looks like a regression's targets gets a warning.
"""

import warnings
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shardwright.errors import ShardwrightError

__all__ = ["equal_error_rate", "nearest_class_mean_accuracy", "nearest_neighbor_accuracy", "pairwise_distances"]

_Metric = Literal["euclidean", "cosine"]
_Floats = NDArray[np.float64]

_BLOCK = 1 << 22  # distances held at a time
_MAX_PAIRED = 20_000  # embeddings, whose 200 million pairs take 1.6 GB


def pairwise_distances(a: ArrayLike, b: ArrayLike | None = None, *, metric: _Metric = "euclidean") -> _Floats:
    """The distance from each row of `a` to each row of `b`, or of `a` itself. Cosine distance is 1 − cos."""
    left = _rows(a, metric)
    right = left if b is None else _rows(b, metric)
    if left.shape[1] != right.shape[1]:
        raise ShardwrightError(f"a has {left.shape[1]} values a row and b has {right.shape[1]}: they must be equal.")
    distances = np.empty((len(left), len(right)))
    for rows, block in _blocks(left, right, metric):
        distances[rows] = block
    if b is None:
        np.fill_diagonal(distances, 0)
    return distances


def nearest_class_mean_accuracy(embeddings: ArrayLike, labels: ArrayLike, *, metric: _Metric = "euclidean") -> float:
    """The share of embeddings that lie nearest to their own class's mean, each being left out of that mean.

    An embedding that is alone in its class counts as wrong.
    """
    points, classes = _labelled(embeddings, labels, metric)
    sizes = np.bincount(classes)
    sums = np.add.reduceat(points[np.argsort(classes, kind="stable")], np.cumsum(sizes) - sizes)
    right = 0
    for rows, block in _blocks(points, sums / sizes[:, None], metric):
        own, mine = classes[rows], points[rows]
        others = (sums[own] - mine) / np.maximum(sizes[own] - 1, 1)[:, None]
        if metric == "cosine":
            distance = 1 - np.einsum("ij,ij->i", _unit(mine), _unit(others))
        else:
            distance = np.linalg.norm(mine - others, axis=1)
        block[np.arange(len(own)), own] = np.where(sizes[own] > 1, distance, np.inf)
        right += int(((block.argmin(axis=1) == own) & (sizes[own] > 1)).sum())
    return right / len(points)


def nearest_neighbor_accuracy(embeddings: ArrayLike, labels: ArrayLike, *, metric: _Metric = "euclidean") -> float:
    """The share of embeddings whose nearest other embedding has the same label. A tie goes to the earlier row."""
    points, classes = _labelled(embeddings, labels, metric)
    return float(np.mean(classes[_nearest(points, metric)] == classes))


def equal_error_rate(embeddings: ArrayLike, labels: ArrayLike, *, metric: _Metric = "euclidean") -> float:
    """Over all pairs, the error where a distance threshold accepts as many strangers as it refuses classmates.

    0 is perfect and 0.5 is chance. Both are shares of their kind of pair, and the ROC curve is interpolated linearly.
    """
    points, classes = _labelled(embeddings, labels, metric)
    if len(points) > _MAX_PAIRED:
        raise ShardwrightError(f"{len(points):,} embeddings make too many pairs. Take a sample of {_MAX_PAIRED:,}.")
    sizes = np.bincount(classes)
    if len(sizes) < 2 or sizes.max() < 2:
        raise ShardwrightError("The equal error rate needs two classes, and two embeddings in one of them.")
    same, different = [], []
    for rows, block in _blocks(points, points, metric):
        later = np.arange(len(points)) > np.arange(len(points))[rows, None]
        alike = classes[rows, None] == classes
        same.append(block[later & alike])
        different.append(block[later & ~alike])
    genuine, impostor = np.concatenate(same), np.concatenate(different)
    genuine.sort()
    impostor.sort()
    # The curve rises only at a genuine distance, so its corners lie just before and at each of those.
    steps = np.unique(genuine)

    def accepted(distances: _Floats) -> _Floats:
        before, at = distances.searchsorted(steps), distances.searchsorted(steps, "right")
        return np.asarray(np.append(0, np.column_stack([before, at])) / len(distances))

    rightly, falsely = accepted(genuine), accepted(impostor)
    return float(np.interp(1, rightly + falsely, falsely))  # where the share refused, 1 - rightly, equals the other


def _nearest(points: _Floats, metric: _Metric = "euclidean") -> NDArray[np.intp]:
    """Each row's nearest other row."""
    nearest = np.empty(len(points), np.intp)
    for rows, block in _blocks(points, points, metric):
        np.fill_diagonal(block[:, rows], np.inf)
        nearest[rows] = block.argmin(axis=1)
    return nearest


def _blocks(left: _Floats, right: _Floats, metric: _Metric) -> Iterator[tuple[slice, _Floats]]:
    """The distance matrix, some rows at a time."""
    if metric == "cosine":
        left, right = _unit(left), _unit(right)
    else:  # far from the origin, the squares below would cancel; a row as origin keeps integers exact
        left, right = left - right[0], right - right[0]
    squares = np.einsum("ij,ij->i", right, right)
    step = max(1, _BLOCK // len(right))
    for start in range(0, len(left), step):
        some = left[start : start + step]
        block = some @ right.T
        if metric == "cosine":
            np.clip(1 - block, 0, 2, out=block)
        else:
            block *= -2
            block += squares
            block += np.einsum("ij,ij->i", some, some)[:, None]
            np.sqrt(np.maximum(block, 0, out=block), out=block)
        yield slice(start, start + step), block


def _unit(points: _Floats) -> _Floats:
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return np.asarray(points / np.where(lengths, lengths, 1))


def _rows(embeddings: ArrayLike, metric: str) -> _Floats:
    if metric not in ("euclidean", "cosine"):
        raise ShardwrightError(f"metric={metric!r}: it must be 'euclidean' or 'cosine'.")
    try:
        points = np.asarray(embeddings, np.float64)
    except (TypeError, ValueError) as error:
        raise ShardwrightError(f"The embeddings must be rows of numbers, all of one length: {error}") from None
    if points.ndim < 2 or not points.size:
        raise ShardwrightError(f"The embeddings have shape {points.shape}: give one row of numbers for each.")
    if not np.isfinite(points).all():
        raise ShardwrightError("The embeddings hold NaN or infinity. Leave those rows out.")
    return points.reshape(len(points), -1)


def _labelled(embeddings: ArrayLike, labels: ArrayLike, metric: str) -> tuple[_Floats, NDArray[Any]]:
    """The rows, and their labels as 0, 1, 2..."""
    points, names = _rows(embeddings, metric), np.asarray(labels)
    if names.shape not in ((len(points),), (len(points), 1)):
        raise ShardwrightError(f"{len(points):,} embeddings have labels of shape {names.shape}: give one for each.")
    if names.dtype.kind in "if" and ((names == -1).all() or (names != names.round()).any()):
        warnings.warn(
            f"The labels, such as {names.flat[0]}, look like no classes: they are all -1, or not all whole numbers. "
            "These scores take each value for a class.",
            stacklevel=3,
        )
    if len(points) < 2:
        raise ShardwrightError("One embedding has nothing to be compared with. Give at least two.")
    return points, np.unique(names.ravel(), return_inverse=True)[1]
