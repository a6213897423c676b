"""The order as arithmetic, over far more shapes than a real pipeline has time for."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from shardwright.reader.permutation import mix, permute
from shardwright.reader.samplers.order import WINDOW_BYTES, Order
from shardwright.reader.samplers.replicas import Replicas

record_sizes = st.sampled_from([30, 830, 47_000, 3_000_000, 200_000_000])
seeds = st.none() | st.integers(-5, 2**70)


def share_of_window(order, replicas, epoch, window):
    """Records as [step, local replica, row], and how many of each batch are real."""
    grid = replicas.grid(np, order.window_start(window), order.window_start(window + 1))
    positions, real = order.positions(np, replicas, grid)
    found = order.records(np, epoch, window, positions)
    return found.reshape(-1, replicas.local, replicas.batch_size), real.reshape(-1, replicas.local)


def epoch_of(order, epoch=0, workers=1, local=1):
    """The global batches that a cluster sees."""
    steps = []
    for window in range(order.windows):
        shares = (Replicas.of(order.batch_size, workers * local, workers, worker) for worker in range(workers))
        parts = zip(*(share_of_window(order, share, epoch, window) for share in shares), strict=True)
        found, real = (np.concatenate(part, axis=1) for part in parts)
        assert found.min() >= 0 and found.max() < order.count  # the filling too
        assert np.ptp(real, axis=1).max() <= 1
        steps += [rows[np.arange(rows.shape[1]) < n[:, None]].tolist() for rows, n in zip(found, real, strict=True)]
    return steps


@given(st.integers(1, 3000), st.integers(0, 2**31 - 1), st.floats(0, 1))
def test_permute_is_a_permutation_for_any_side(size, key, share):
    side = max(1, round(size * share))
    assert (np.sort(permute(np.arange(size), size, side, key)) == np.arange(size)).all()


@pytest.mark.parametrize("size", [2, 3, 5, 8, 17, 50])
def test_permute_sends_any_index_anywhere(size):
    moved = permute(np.arange(size), size, math.isqrt(size), mix(1, np.arange(20_000))[:, None])
    for index in (0, size - 1):
        assert stats.chisquare(np.bincount(moved[:, index], minlength=size)).pvalue > 1e-4
    gaps = np.bincount((moved[:, 1] - moved[:, 0]) % size, minlength=size)[1:]
    assert gaps.max() < 1.5 * gaps.min()


@settings(max_examples=150)
@given(
    st.integers(1, 40) | st.integers(1, 5000),
    st.sampled_from([1, 2, 3, 5, 8]),
    st.integers(1, 4),
    st.integers(1, 20),
    record_sizes,
    seeds,
    st.integers(0, 10**6),
)
def test_every_record_once_in_the_same_batches_on_any_cluster(count, workers, local, each, record_bytes, seed, epoch):
    batch = workers * local * each
    order = Order(min(count, 40 * batch), batch, record_bytes, seed)
    steps = epoch_of(order, epoch, workers, local)
    assert sorted(np.concatenate(steps)) == list(range(order.count))
    assert [len(step) for step in steps[:-1]] == [batch] * (math.ceil(order.count / batch) - 1)
    assert steps == epoch_of(order, epoch)
    if seed is None:
        assert np.concatenate(steps).tolist() == list(range(order.count))


@given(st.integers(1, 2 * 10**9), st.integers(8, 8192), record_sizes, st.floats(0, 1))
def test_a_step_is_found_by_arithmetic_in_a_window_bounded_in_bytes(count, batch, record_bytes, depth):
    order = Order(count, batch, record_bytes, 0)
    step = int(depth * (order.steps - 1))
    window = order.window_of(step)
    first, stop = order.window_start(window), order.window_start(window + 1)
    assert first <= step < stop
    assert stop - first == 1 or (stop - first) * batch * record_bytes <= WINDOW_BYTES
    places = np.arange(step * batch, min(count, (step + 1) * batch))
    found = order.records(np, 3, window, places)
    assert len(set(found.tolist())) == len(places)
    assert found.min() >= 0 and found.max() < count


@pytest.mark.parametrize(
    ("count", "batch", "record_bytes"),
    [(1000, 32, 100), (60_000, 256, 830), (50_000, 64, 47_000), (5000, 64, 3 * 10**6)],
)
def test_each_epoch_is_new_and_well_mixed(count, batch, record_bytes):
    order = Order(count, batch, record_bytes, 0)
    one, two, other_seed = epoch_of(order, 0), epoch_of(order, 1), epoch_of(Order(count, batch, record_bytes, 1))
    when = [np.argsort(np.concatenate(steps)) for steps in (one, two, other_seed)]
    assert np.abs(np.corrcoef([np.arange(count), *when]) - np.eye(4)).max() < 0.15
    # Of a record's batch mates in one epoch, few are with it again in the next.
    _, together = np.unique([when[0] // batch, when[1] // batch], axis=1, return_counts=True)
    assert (together * (together - 1)).sum() / count / batch < batch / count + 0.03
    # Were the records sorted into ten classes, a batch would still hold nearly all of them.
    assert np.mean([len({record * 10 // count for record in step}) for step in one[:-1]]) > 9
    assert set(one[-1]) != set(two[-1])


@pytest.mark.parametrize("workers", [1, 4, 32])
def test_a_workers_records_lie_in_long_runs(workers):
    order = Order(1_281_167, 1024, 47_000, 0)
    found = np.sort(share_of_window(order, Replicas.of(1024, workers, workers, workers - 1), 0, 7)[0].ravel())
    runs = 1 + np.count_nonzero(np.diff(found) != 1)
    assert len(found) * 47_000 / runs > 500_000
