"""A list of splits, read as one."""

import numpy as np
import pytest

from shardwright import Dataset, ShardwrightError
from shardwright.dataset import unwrap
from shardwright.reader.records import Records
from support.builds import build, class_folders
from support.reader import batches, joined


@pytest.fixture(scope="module")
def folds(tmp_path_factory):
    root = tmp_path_factory.mktemp("folds")
    source = class_folders(root / "in", {"cat": 12, "dog": 12})
    build(source, root / "out", split="fold1=0.25,fold2=0.25,fold3=0.25,test=0.25", encoding="png")
    return Dataset.open(root / "out", 1)


def test_splits_lie_end_to_end_in_the_order_given(folds):
    records = Records.of(unwrap(folds), ["fold3", "Fold1"])
    assert records.files == folds.files("fold3") + folds.files("fold1") == folds.files(["fold3", "fold1"])
    assert folds.steps(["fold3", "fold1"], 5) == -(-records.count // 5)
    assert folds.class_counts(["fold1", "fold2", "fold3", "test"]) == [12, 12]
    assert records.count == folds.counts["fold3"] + folds.counts["fold1"]


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ([], "a name or a list of names"),
        ({"fold1", "fold2"}, "a name or a list of names"),
        ([1, 2], "a name or a list of names"),
        (["fold1", "FOLD1"], "twice"),
        (["fold1", "fold9"], "no split 'fold9'"),
    ],
)
def test_mistakes_are_refused_in_plain_words(folds, split, message):
    with pytest.raises(ShardwrightError, match=message):
        Records.of(unwrap(folds), split)


def test_folds_are_read_once_each_and_all_scaled_by_the_splits_that_are_not_held_out(folds):
    (pool,) = batches(folds, split=["fold1", "fold2", "fold3"], batch_size=99, scale="none", as_dict=True)
    assert len(set(pool["key"])) == len(pool["key"]) == 24 - folds.counts["test"]
    unit = pool["data"] / 255
    assert (folds.mean, folds.std) == (None, None)  # those are a train split's
    expected = dict(zip(pool["key"], (unit - unit.mean((0, 1, 2))) / unit.std((0, 1, 2)), strict=True))
    found = batches(
        folds, split=["fold3", "fold1"], batch_size=5, shuffle=True, epochs=1, scale="dataset", as_dict=True
    )
    keys = joined(found)
    assert len(set(keys)) == len(keys) == folds.counts["fold3"] + folds.counts["fold1"]
    np.testing.assert_allclose(joined(found, "data"), [expected[key] for key in keys], atol=1e-4)
