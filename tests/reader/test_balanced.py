"""P × K batches, and class weights."""

import itertools
import pickle

import numpy as np
import pytest

from shardwright import Dataset, ShardwrightError, load_balanced
from support.builds import build, class_folders, noise
from support.reader import cluster, joined, numbered, numbers, publish

SIZES = [40, 4, 3, 9, 5, 3, 3]
LABELS = np.random.default_rng(0).permutation([*np.repeat(range(7), SIZES), -1, -1, -1])
SHAPE = {"classes_per_batch": 4, "images_per_class": 3}


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    return publish(tmp_path_factory.mktemp("uneven"), numbered(70, (6, 6, 1)), labels=LABELS)


def test_p_classes_of_k_different_images_and_every_class_as_often(uneven):
    steps = cluster(uneven, 1, 1, load_balanced, steps=350, scale="none", **SHAPE)
    chosen = np.array(numbers(steps))
    labels = LABELS[chosen].reshape(350, 4, 3)
    assert all(len(set(batch)) == 12 for batch in chosen)
    assert (labels == labels[..., :1]).all() and all(len(set(batch)) == 4 for batch in labels[..., 0])
    assert abs(np.bincount(labels[..., 0].ravel()) - 200).max() < 35
    assert set(chosen.ravel()) == set(np.flatnonzero(LABELS >= 0))
    assert len({frozenset(batch) for batch in labels[..., 0]}) == 35  # every four of the seven meet
    np.testing.assert_array_equal(joined(steps[-1], "data"), numbered(70, (6, 6, 1))[chosen[-1]])
    np.testing.assert_array_equal(joined(steps[-1], "label"), labels[-1].ravel())


def test_batches_follow_from_the_seed_on_any_cluster_and_after_start_step(uneven):
    def run(workers, local, **options):
        steps = cluster(uneven, workers, local, load_balanced, steps=6, augment="cifar", **SHAPE, **options)
        return numbers(steps), np.array([joined(step, "data") for step in steps])

    (keys, data), (resumed_keys, resumed_data) = run(1, 1), run(2, 2, start_step=2)
    assert resumed_keys == keys[2:] and run(1, 1, seed=1)[0] != keys
    np.testing.assert_array_equal(resumed_data, data[2:])


def test_each_rank_of_a_balanced_sampler_gets_the_batches_of_a_replica(uneven):
    options = {"seed": 5, "steps": 200, "start_step": 3, **SHAPE}  # three windows
    steps, records = cluster(uneven, 1, 2, load_balanced, **options), uneven.records()
    for rank in range(2):
        sampler = pickle.loads(pickle.dumps(uneven.balanced_sampler(rank=rank, world_size=2, **options)))
        assert len(sampler) == 197
        assert list(sampler) == numbers([step[rank]] for step in steps)
        assert [r["label"] for r in records.__getitems__(next(iter(sampler)))] == steps[0][rank]["label"].tolist()


def test_a_balanced_sampler_resumes_at_any_step_on_any_world(uneven):
    endless = uneven.balanced_sampler(**SHAPE)
    whole = list(itertools.islice(endless, 9))
    with pytest.raises(TypeError, match="no end"):
        len(endless)
    for step, world in itertools.product(range(10), (1, 3, 4)):
        options = {"steps": 9, "start_step": step, "world_size": world, **SHAPE}
        ranks = [uneven.balanced_sampler(rank=rank, **options) for rank in range(world)]
        assert [list(itertools.chain(*parts)) for parts in zip(*ranks, strict=True)] == whole[step:]


def test_a_real_build_has_class_weights_and_its_copies_are_not_different_images(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 8, "b": 3, "c": 1})
    build(source, tmp_path / "out", size=(10, 12))
    assert Dataset.open(tmp_path / "out").class_weights == {0: 12 / 3 / 8, 1: 12 / 3 / 3, 2: 12 / 3 / 1}
    build(source, tmp_path / "out", size=(10, 12), balance="oversample")
    assert Dataset.open(tmp_path / "out").class_weights == {0: 1, 1: 1, 2: 1}
    with pytest.warns(UserWarning, match="1 class"):
        endless = load_balanced(tmp_path / "out", classes_per_batch=2, images_per_class=3, as_dict=True, scale="none")
    assert endless.element_spec["data"].shape == (6, 10, 12, 3)
    for batch in endless.take(10).as_numpy_iterator():
        keys = [key.decode() for key in batch["key"]]
        assert sorted(key[0] for key in set(keys)) == list("aaabbb")
        np.testing.assert_array_equal(batch["data"], [noise(key) for key in keys])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"images_per_class": 5}, "only 3 classes have"),
        ({"classes_per_batch": 0}, "at least 1"),
        ({"steps": 3, "start_step": 4}, "at least 4"),
    ],
)
def test_mistakes_are_refused_in_plain_words(uneven, options, message):
    with pytest.raises(ShardwrightError, match=message):
        load_balanced(uneven, **SHAPE | options)
    with pytest.raises(ShardwrightError, match=message):
        uneven.balanced_sampler(**SHAPE | options)
