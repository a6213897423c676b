import pytest

from shardwright.sources.matching import split_names
from support import sources as make


@pytest.mark.parametrize(
    "expected",
    [
        {"instances_train2017.json": "train", "instances_val2017.json": "validation"},
        {"train.json": "train", "test-dev.json": "test"},
        {"test.json": "test", "test-dev.json": "test_dev"},
        {"train.json": "train", "extra.json": "extra"},
        {"instances_default.json": None},
    ],
)
def test_the_splits_of_files(expected):
    assert split_names.of_files(list(expected)) == list(expected.values())


def test_splits_without_a_plain_train_are_a_question(tmp_path):
    make.write(tmp_path, [f"{split}/{name}/1.png" for split in ("day", "night") for name in ("ash", "oak")])
    train, apart = make.choices(tmp_path, layout="split/class")
    assert train == {"split_map": {"day": "train", "night": "train"}}
    assert apart == {"split_map": {"day": "day", "night": "night"}}


def test_labelled_images_beside_the_split_folders_are_a_question(tmp_path):
    paths = ["train/1.png", "test/2.png", "old/3.png"]
    make.write(make.write(tmp_path, paths), {"l.csv": "".join(f"{path},ash\n" for path in paths)})
    outcomes = make.outcomes(tmp_path, labels=tmp_path / "l.csv")
    found = [{path: split for path, (split, _) in placed.items()} for placed in outcomes]
    assert found == [
        {"train/1.png": "train", "test/2.png": "test"},
        {"train/1.png": "train", "test/2.png": "test", "old/3.png": "old"},
        dict.fromkeys(paths),
    ]
