"""A Dataset is a value: what it equals, and what survives pickling."""

import pickle
import shutil
from pathlib import Path

from shardwright import Dataset
from shardwright.dataset import unwrap

STORED = Path(__file__).parents[1] / "fixtures/format-1"


def test_a_dataset_is_equal_however_its_version_was_chosen(tmp_path):
    current, named = Dataset.open(STORED), Dataset.open(STORED, 1)
    assert current == named and hash(current) == hash(named)
    assert current != Dataset.open(shutil.copytree(STORED, tmp_path / "copy"))
    assert repr(current) == f"Dataset(path={str(STORED)!r}, version=1)"


def test_a_pickled_dataset_remembers_whether_its_version_was_named():
    for version in (None, 1):
        dataset = Dataset.open(STORED, version)
        back = pickle.loads(pickle.dumps(dataset))
        assert (back, back.files(), unwrap(back).named) == (dataset, dataset.files(), version is not None)
