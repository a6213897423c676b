"""A dataset of each released format version must open, whole, for ever. Never write these fixtures again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import shardwright
from shardwright.dataset import unwrap
from shardwright.format.manifest import FORMAT_VERSION
from shardwright.history.verify import problems
from support.builds import build, class_folders, command, index, noise, save

FIXTURES = Path(__file__).parents[1] / "fixtures"
OPTIONS = {"encoding": "raw", "split": "train=0.75,test=0.25", "balance": "oversample", "max_rejected": 0.5}


def source(root):
    """What every fixture was built from, with OPTIONS."""
    class_folders(root, {"cat": 4, "dog": 8})
    (root / "dog/empty.png").touch()
    return root


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return shutil.copytree(FIXTURES / f"format-{request.param}", tmp_path / "dataset")


def test_it_is_whole(stored):
    dataset = shardwright.Dataset.open(stored)
    assert list(problems(unwrap(dataset))) == []
    assert (dataset.classes, dataset.shape, dataset.counts) == (["cat", "dog"], (10, 12, 3), {"train": 12, "test": 3})
    assert "dog/empty.png,rejected,empty" in command("index", stored).stdout
    keys = set()
    for split, count in dataset.counts.items():
        (batch,) = shardwright.load(dataset, split, batch_size=count, scale="none", as_dict=True).as_numpy_iterator()
        for data, label, key in zip(batch["data"], batch["label"], map(bytes.decode, batch["key"]), strict=True):
            np.testing.assert_array_equal(data, noise(key.partition("//")[0]))
            assert key.startswith(dataset.classes[label])
            keys.add(key)
    assert len(keys) == 15


def test_a_build_on_top_keeps_its_splits_and_labels(stored, tmp_path):
    before = {key: (row["split"], row["label"]) for key, row in index(stored).items()}
    save(source(tmp_path / "source") / "ant/0.png", noise("ant"))
    result = build(tmp_path / "source", stored, **OPTIONS, seed=7)
    assert (result.status, result.version) == ("published", 2)
    after = {key: (row["split"], row["label"]) for key, row in index(stored).items()}
    assert after == {**before, "ant/0.png": ("train", 2)}
