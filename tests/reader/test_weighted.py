"""Sampling in proportion to a variable or an array."""

import itertools
import pickle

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
    data, labels, chosen = map(np.concatenate, zip(*loaded.as_numpy_iterator(), strict=True))
    counts, used = np.bincount(chosen, minlength=10), WEIGHTS > 0
    assert not counts[~used].any()
    assert stats.chisquare(counts[used], np.float64(WEIGHTS[used]) / WEIGHTS.sum() * 20_000).pvalue > 0.001
    np.testing.assert_array_equal(data, numbered(10)[chosen])
    np.testing.assert_array_equal(labels, chosen % 3)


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
        chosen = [next(iterator)[2].numpy().tolist() for _ in range(15)]
        assert chosen[12:] == [[record] * 4] * 3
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


def test_each_rank_of_a_weighted_sampler_gets_the_batches_of_a_replica(tmp_path):
    data = publish(tmp_path, numbered(3000))
    weights = np.random.default_rng(0).lognormal(0, 3, 3000).astype(np.float32)
    options = {"batch_size": 200, "seed": 5, "steps": 12, "start_step": 2}
    steps, records = cluster(data, 1, 2, load_weighted, weights=tf.Variable(weights), **options), data.records()
    for rank in range(2):
        sampler = pickle.loads(pickle.dumps(data.weighted_sampler(weights, rank=rank, world_size=2, **options)))
        assert len(sampler) == 10
        for batch, step in zip(sampler, steps, strict=True):
            found = records.__getitems__(pickle.loads(pickle.dumps(batch)))
            assert [r["number"] for r in found] == [int(r["key"]) for r in found] == step[rank]["number"].tolist()


def test_a_weighted_sampler_resumes_at_any_step_on_any_world(ten):
    whole = list(itertools.islice(ten.weighted_sampler(WEIGHTS, batch_size=4), 6))
    for step, world in itertools.product(range(7), (1, 2, 4)):
        options = {"batch_size": 4, "steps": 6, "start_step": step, "world_size": world}
        ranks = [ten.weighted_sampler(WEIGHTS, rank=rank, **options) for rank in range(world)]
        assert [list(itertools.chain(*parts)) for parts in zip(*ranks, strict=True)] == whole[step:]


def test_a_weighted_sampler_follows_an_update_at_once_and_refuses_a_bad_one(ten):
    weights = np.ones(10, np.float32)
    iterator = iter(ten.weighted_sampler(weights, batch_size=4))
    for record in range(10):
        weights[:] = np.arange(10) == record
        assert next(iterator) == [record] * 4
    weights[0] = np.nan
    with pytest.raises(ShardwrightError, match="must be finite"):
        next(iterator)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (WEIGHTS[1:], r"numpy.ones\(10\)"),
        (WEIGHTS - 1, "at least 0"),
        (WEIGHTS * 0, "not all 0"),
        (WEIGHTS + np.inf, "finite"),
        (WEIGHTS * 1j, "must be numbers"),
        ("train", "must be numbers"),
    ],
)
def test_a_weighted_sampler_refuses(ten, weights, message):
    with pytest.raises(ShardwrightError, match=message):
        ten.weighted_sampler(weights, batch_size=2)


def test_a_kept_column_is_not_hidden_by_the_numbers(tmp_path):
    data = publish(tmp_path, numbered(2), extras=[{"number": 7}] * 2, features={"number": "int64"})
    with pytest.raises(ShardwrightError, match="would hide"):
        data.weighted_sampler(np.ones(2), batch_size=2)
    with pytest.raises(ShardwrightError, match="would hide"):
        load_weighted(data, tf.Variable(tf.ones(2)), batch_size=2, as_dict=True)
