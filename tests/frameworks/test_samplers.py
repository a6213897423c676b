"""The balanced and the weighted sampler under PyTorch's DataLoader."""

import numpy as np
import pytest

import shardwright
from support import builds

pytestmark = [pytest.mark.slow, pytest.mark.frameworks]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("samplers")
    builds.build(builds.class_folders(root / "photos", {"ants": 20, "bees": 6, "cats": 4}), root / "out")
    return shardwright.Dataset.open(root / "out", version=1)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_balanced_loader_gives_each_class_of_a_batch_its_different_images(data, workers):
    from torch.utils.data import DataLoader

    records = data.records()
    sampler = data.balanced_sampler(classes_per_batch=2, images_per_class=3, steps=12)
    loader = DataLoader(records, batch_sampler=sampler, num_workers=workers)
    assert len(loader) == 12
    for batch, numbers in zip(loader, sampler, strict=True):
        first, second = batch["label"].reshape(2, 3).tolist()
        assert len(set(first)) == len(set(second)) == 1 and first != second
        assert len(set(batch["key"])) == 6
        np.testing.assert_array_equal(batch["data"], [records[number]["data"] for number in numbers])


@pytest.mark.parametrize("workers", [0, 2])
def test_a_weighted_loader_follows_an_update_after_the_batches_that_it_has_prefetched(data, workers):
    import torch
    from torch.utils.data import DataLoader

    records, weights = data.records(), torch.zeros(30)
    weights[3] = 1
    sampler = data.weighted_sampler(weights, batch_size=4, steps=8)
    seen = []
    for batch in DataLoader(records, batch_sampler=sampler, num_workers=workers):
        seen.append(batch["number"].tolist())
        assert batch["key"] == [records[number]["key"] for number in seen[-1]]
        weights[3], weights[7] = 0, 1
    old = 1 + 2 * workers  # each worker prefetches two batches
    assert seen == [[3] * 4] * old + [[7] * 4] * (8 - old)


def test_weights_that_need_a_gradient_are_refused(data):
    import torch

    with pytest.raises(shardwright.ShardwrightError, match="no gradient"):
        data.weighted_sampler(torch.ones(30, requires_grad=True), batch_size=4)
