import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import roc_curve
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

from shardwright import ShardwrightError, metrics

random = np.random.default_rng(1)
LABELS = random.choice(["ant", "bee", "cat"], 60, p=[0.5, 0.3, 0.2])
POINTS = random.normal(size=(60, 5)) + 1.2 * (LABELS[:, None] == np.array(["ant", "bee", "cat", "", ""]))
both_metrics = pytest.mark.parametrize("metric", ["euclidean", "cosine"])


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(metrics, "_BLOCK", 100)


@both_metrics
def test_distances_are_scipys(metric):
    assert metrics.pairwise_distances(POINTS, metric=metric) == pytest.approx(cdist(POINTS, POINTS, metric), abs=1e-9)
    a, b = POINTS[:20], POINTS[20:]
    assert metrics.pairwise_distances(a, b, metric=metric) == pytest.approx(cdist(a, b, metric))


def test_distances_survive_a_far_origin_and_small_integers():
    assert metrics.pairwise_distances(POINTS + 1e8) == pytest.approx(cdist(POINTS, POINTS), abs=1e-5)
    assert metrics.pairwise_distances(np.uint8([[[0, 0]], [[150, 200]]]))[0, 1] == 250


@both_metrics
def test_nearest_neighbour_accuracy_is_scikit_learns(metric):
    expected = cross_val_score(KNeighborsClassifier(1, metric=metric), POINTS, LABELS, cv=LeaveOneOut()).mean()
    assert metrics.nearest_neighbor_accuracy(POINTS, LABELS, metric=metric) == pytest.approx(expected)


def test_nearest_class_mean_accuracy_is_scikit_learns():
    expected = cross_val_score(NearestCentroid(), POINTS, LABELS, cv=LeaveOneOut()).mean()
    assert metrics.nearest_class_mean_accuracy(POINTS, LABELS) == pytest.approx(expected)


def test_nearest_class_mean_by_cosine():
    names, right = np.unique(LABELS), 0
    for i in range(len(POINTS)):
        means = [POINTS[(name == LABELS) & (np.arange(len(POINTS)) != i)].mean(0) for name in names]
        right += names[cdist(POINTS[i : i + 1], means, "cosine").argmin()] == LABELS[i]
    assert metrics.nearest_class_mean_accuracy(POINTS, LABELS, metric="cosine") == right / len(POINTS)


def test_an_embedding_alone_in_its_class_is_wrong():
    assert metrics.nearest_class_mean_accuracy([[0], [1], [9]], [0, 0, 1]) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("points", "metric"), [(POINTS, "euclidean"), (POINTS, "cosine"), (POINTS.round(), "euclidean")]
)
def test_equal_error_rate_lies_on_scikit_learns_roc_curve(points, metric):
    first, second = np.triu_indices(len(points), 1)
    false, true, _ = roc_curve(LABELS[first] == LABELS[second], -pdist(points, metric), drop_intermediate=False)
    assert metrics.equal_error_rate(points, LABELS, metric=metric) == pytest.approx(np.interp(1, false + true, false))


@pytest.mark.parametrize(("points", "rate"), [([0, 1, 8, 9], 0), ([3, 3, 3, 3], 0.5)])
def test_equal_error_rate_at_its_ends(points, rate):
    assert metrics.equal_error_rate(np.reshape(points, (4, 1)), [0, 0, 1, 1]) == rate


@pytest.mark.parametrize(
    ("points", "labels", "options", "message"),
    [
        (POINTS, LABELS[1:], {}, "give one for each"),
        (POINTS[:, 0], LABELS, {}, "one row of numbers"),
        (POINTS * np.nan, LABELS, {}, "NaN"),
        ([[1], [2, 3]], [0, 1], {}, "one length"),
        (POINTS, LABELS, {"metric": "l1"}, "'euclidean' or 'cosine'"),
        (POINTS, np.zeros(60), {}, "two classes"),
        (np.zeros((20_001, 1)), np.arange(20_001) % 2, {}, "too many pairs"),
    ],
)
def test_bad_input_is_explained(points, labels, options, message):
    with pytest.raises(ShardwrightError, match=message):
        metrics.equal_error_rate(points, labels, **options)
