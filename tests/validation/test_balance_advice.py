"""The remedy for an imbalance depends on whether an image can have several classes."""

from shardwright.labels.annotation import Annotation
from support import annotated
from support.builds import build, class_folders
from support.validation import only


def test_single_classes_are_to_be_undersampled(tmp_path):
    source = class_folders(tmp_path / "in", {"common": 16, "rare": 2})
    assert "--balance undersample" in only(build(source, tmp_path / "out"), "imbalance").fix


def test_several_classes_are_to_be_oversampled_and_then_weighed(tmp_path):
    given = {f"train/{n}.png": Annotation(labels=["common", "rare"] if n < 2 else ["common"]) for n in range(16)}
    source = annotated.write(tmp_path / "in", "multi-label", given)
    first = only(annotated.build(source, tmp_path / "out"), "imbalance")
    assert "--balance oversample" in first.fix and "--balance undersample" in first.message
    balanced = only(annotated.build(source, tmp_path / "out", balance="oversample"), "imbalance")
    assert balanced.fix is None and "weigh the classes in the loss" in balanced.message
