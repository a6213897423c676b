"""A list of splits, read as one."""

import pytest

from shardwright import Dataset, ShardwrightError
from shardwright.dataset import unwrap
from shardwright.reader.records import Records
from support.builds import build, class_folders


@pytest.fixture(scope="module")
def folds(tmp_path_factory):
    root = tmp_path_factory.mktemp("folds")
    source = class_folders(root / "in", {"cat": 12, "dog": 12})
    build(source, root / "out", split="fold1=0.25,fold2=0.25,fold3=0.25,test=0.25", encoding="png")
    return Dataset.open(root / "out", 1)


def test_splits_lie_end_to_end_in_the_order_given(folds):
    records = Records.of(unwrap(folds), ["fold3", "Fold1"])
    assert records.files == folds.files("fold3") + folds.files("fold1")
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
