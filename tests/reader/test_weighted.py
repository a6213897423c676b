"""Draws in proportion to a variable."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from shardwright import ShardwrightError, load_weighted
from support.reader import cluster, joined, numbered, numbers, publish

WEIGHTS = np.float32([0, 1, 2, 4, 8, 0, 0.5, 16, 1, 0])


@pytest.fixture(scope="module")
def ten(tmp_path_factory):
    return publish(tmp_path_factory.mktemp("ten"), numbered(10))


def test_frequencies_follow_the_weights_and_numbers_name_the_records(ten):
    loaded = load_weighted(ten, tf.Variable(WEIGHTS), batch_size=1000, steps=20, scale="none")
    data, labels, drawn = map(np.concatenate, zip(*loaded.as_numpy_iterator(), strict=True))
    counts, used = np.bincount(drawn, minlength=10), WEIGHTS > 0
    assert not counts[~used].any()
    assert stats.chisquare(counts[used], np.float64(WEIGHTS[used]) / WEIGHTS.sum() * 20_000).pvalue > 0.001
    np.testing.assert_array_equal(data, numbered(10)[drawn])
    np.testing.assert_array_equal(labels, drawn % 3)


@pytest.mark.parametrize("distributed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_update_takes_effect_within_twelve_steps_and_a_bad_one_is_an_error(ten, distributed):
    weights = tf.Variable(tf.one_hot(0, 10))

    def make(context=None):
        return load_weighted(ten, weights, batch_size=4, context=context)

    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    iterator = iter(strategy.distribute_datasets_from_function(make) if distributed else make())
    next(iterator)
    for record in range(1, 10):
        np.sort(np.random.default_rng(0).random(1_000_000))  # a training step, during which the buffers fill
        weights.assign(tf.one_hot(record, 10))
        drawn = [next(iterator)[2].numpy().tolist() for _ in range(15)]
        assert drawn[12:] == [[record] * 4] * 3
    weights.assign(tf.fill([10], np.nan))
    with pytest.raises(tf.errors.OpError, match="must be finite"):
        for _ in range(13):
            next(iterator)


def test_replicas_share_each_global_batch_and_resume(ten):
    options = {"weights": tf.Variable(WEIGHTS), "batch_size": 8, "steps": 6}
    whole, resumed = (
        cluster(ten, 1, 1, load_weighted, **options),
        cluster(ten, 2, 2, load_weighted, start_step=2, **options),
    )
    assert numbers(resumed) == numbers(whole)[2:] == [joined(step, "number").tolist() for step in resumed]
    assert {len(batch["data"]) for step in resumed for batch in step} == {2}
    assert numbers(cluster(ten, 1, 1, load_weighted, seed=1, **options)) != numbers(whole)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: WEIGHTS, "must be a variable"),
        (lambda: tf.Variable(WEIGHTS[1:]), r"tf.ones\(10\)"),
        (lambda: tf.Variable(WEIGHTS - 1), "at least 0"),
        (lambda: tf.Variable(WEIGHTS * 0), "not all 0"),
        (lambda: tf.Variable(WEIGHTS + np.inf), "finite"),
    ],
)
def test_mistakes_are_refused_in_plain_words(ten, make, message):
    with pytest.raises(ShardwrightError, match=message):
        load_weighted(ten, make(), batch_size=2)
