"""Samples that are vectors of varying length."""

import numpy as np
import pytest

from shardwright import ShardwrightError, load
from support.reader import batches, cluster, joined, publish

VECTORS = [np.arange(length, dtype=np.float16) + length for length in (3, 2, 5, 9, 4)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    stored = {"shape": (None, 1, 1), "dtype": "float16", "encoding": "raw", "vectors": True, "largest": {"data": [9]}}
    return publish(tmp_path_factory.mktemp("vectors"), [vector.tobytes() for vector in VECTORS], **stored)


def test_they_are_padded_to_the_longest_and_give_their_lengths(data):
    found = batches(data, batch_size=3, scale="none")
    padded = np.concatenate([inputs["data"] for inputs, _ in found])
    np.testing.assert_array_equal(padded, [np.pad(vector, (0, 9 - len(vector))) for vector in VECTORS], strict=True)
    assert [(inputs["length"].tolist(), labels.tolist()) for inputs, labels in found] == [
        ([3, 2, 5], [0, 1, 2]),
        ([9, 4], [0, 1]),
    ]


def test_padding_takes_no_part_in_scaling(data):
    batch = batches(data, batch_size=3, scale="image", pad_to="batch", as_dict=True)[0]
    standard = [(vector - vector.mean()) / vector.std() for vector in map(np.float32, VECTORS[:3])]
    np.testing.assert_allclose(batch["data"], [np.pad(vector, (0, 5 - len(vector))) for vector in standard], atol=1e-6)


@pytest.mark.parametrize(
    "option", [{"size": 4}, {"fit": "pad"}, {"augment": "cifar"}, {"channels_first": True}], ids=str
)
def test_the_options_of_images_are_refused(data, option):
    with pytest.raises(ShardwrightError, match="these samples are vectors"):
        load(data, batch_size=2, **option)


@pytest.mark.slow
def test_they_come_once_an_epoch_and_are_the_same_on_any_cluster_and_after_resuming(data):
    options = {"batch_size": 2, "shuffle": True, "epochs": 2}
    alone, spread = cluster(data, 1, 1, **options), cluster(data, 2, 1, start_step=1, remainder="pad", **options)
    assert sorted(np.concatenate([joined(step, "length") for step in alone[:3]])) == sorted(map(len, VECTORS))
    for one, other in zip(alone[1:], spread, strict=True):
        for name in ("key", "data", "length"):
            np.testing.assert_array_equal(joined(one, name), joined(other, name))


def test_a_dataset_of_them_says_so(data):
    assert str(data).splitlines()[1:3] == ["  vectors  up to 9 float16 values", "  records  train 5"]
