"""A change of --split moves only the images that it must, and leaves the source's held-out splits alone."""

from collections import Counter

import pytest

from shardwright import ShardwrightError
from support.builds import build, class_folders, index


def publish(source, output, **options):
    assert build(source, output, encoding="raw", **options).status == "published"
    return {key: row["split"] for key, row in index(output).items()}


def moves(before, after):
    return Counter((before[key], after[key]) for key in before if before[key] != after[key])


def test_adding_raising_and_lowering_a_share(tmp_path, output):
    source = class_folders(tmp_path / "photos", {"train/cat": 10, "train/dog": 10, "test/cat": 3, "test/dog": 3})
    whole = publish(source, output)
    fifth = publish(source, output, split="train=0.8,validation=0.2")
    assert moves(whole, fifth) == {("train", "validation"): 4}
    half = publish(source, output, split="train=0.5,validation=0.5", seed=1, size=8, accept="schema")
    assert moves(fifth, half) == {("train", "validation"): 6}

    for change in (
        {},
        {"split": "train=0.9,validation=0.1"},
        {"split": "train=0.5,validation=0.5", "group_by": "(.*)"},
    ):
        with pytest.raises(ShardwrightError, match=r"from validation to train.* --accept held_out"):
            build(source, output, encoding="raw", size=8, **change)
    tenth = publish(source, output, split="train=0.9,validation=0.1", seed=2, size=8, accept="held_out")
    assert moves(half, tenth) == {("validation", "train"): 8}


@pytest.mark.slow
@pytest.mark.parametrize("unit", [{}, {"split_by": "class"}, {"group_by": r"(\d+)\.png"}])
def test_a_later_split_is_that_of_a_first_build_and_can_be_taken_back(tmp_path, output, unit):
    source = class_folders(tmp_path / "photos", {f"train/class{i}": 5 for i in range(5)} | {"test/class0": 3})
    whole, options = publish(source, output), {"split": "train=0.6,validation=0.4", **unit}
    assert publish(source, output, **options) == publish(source, tmp_path / "fresh", **options) != whole
    assert build(source, output, encoding="raw", **options).status == "unchanged"
    assert publish(source, output, accept="held_out") == whole
