"""Splits stay apart, and no file is read by another's columns or class names."""

import io

import h5py
import numpy as np
import pytest

from support import sources as make
from support.builds import build
from support.sources import opened, placed, refusal, splits, write

RGB, LABELS = make.noise(3), [0, 1, 0]


def hdf5(**arrays):
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.update(arrays)
    return buffer.getvalue()


def parquet(names=None, **columns):
    return make.parquet({"image": make.image_column(RGB), **columns}, names and {"label": names})


def records(**features):
    return make.tfrecords({"image": make.png(image), **features} for image in RGB)


def tar(*endings):
    members = make.webdataset(RGB, [1, 1, 1])
    return make.tarred({name: content for name, content in members.items() if name.endswith(endings)})


def test_a_file_of_arrays_for_each_split(tmp_path):
    for split, count in (("train", 3), ("test", 2)):
        write(tmp_path, {f"{split}_x.h5": hdf5(x=RGB[:count]), f"{split}_y.h5": hdf5(y=LABELS[:count])})
    assert sorted(placed(tmp_path).values()) == [("test", "0"), ("test", "1"), *[("train", "0")] * 2, ("train", "1")]


def test_the_hubs_unlabeled_train_stays_apart(tmp_path):
    names = ("train", "test", "unlabeled_train")
    write(tmp_path, {f"data/{name}-00000-of-00001.parquet": parquet(label=LABELS) for name in names})
    assert splits(tmp_path) == dict.fromkeys(names, 3)


UNLABELLED_TEST = {
    "parquet": {"test-0.parquet": parquet(), "train-0.parquet": parquet(label=[1, 1, 1])},
    "tfrecord": {"test-0.tfrecord": records(), "train-0.tfrecord": records(label=1)},
    "webdataset": {"test-0.tar": tar("png"), "train-0.tar": tar("png", "cls")},
}


@pytest.mark.parametrize("format", UNLABELLED_TEST)
def test_an_unlabelled_test_split_does_not_hide_the_labels_of_train(tmp_path, format):
    assert set(placed(write(tmp_path, UNLABELLED_TEST[format])).values()) == {("test", None), ("train", "1")}


# The ending, and the content of the first file and of a later one.
DIFFERENT = {
    "class names": ("parquet", parquet(["a", "b"], label=LABELS), parquet(["b", "a"], label=LABELS)),
    "the label's type": ("parquet", parquet(label=LABELS), parquet(label=list("aba"))),
    "no labels": ("parquet", parquet(label=LABELS), parquet()),
    "labels only later": ("parquet", parquet(), parquet(label=LABELS)),
    "splits only later": ("parquet", parquet(label=LABELS), parquet(label=LABELS, split=["test"] * 3)),
    "another feature": ("tfrecord", records(label=1), records(**{"class": 1})),
    "a feature only later": ("tfrecord", records(), records(label=1)),
    ".cls only later": ("tar", tar("png"), tar("png", "cls")),
    "a list of names": (
        "h5",
        hdf5(x=RGB, y=LABELS, classes=np.array([b"a", b"b"])),
        hdf5(x=RGB, y=LABELS, classes=np.array([b"b", b"a"])),
    ),
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_later_file_that_differs_is_refused(tmp_path, name):
    ending, first, later = DIFFERENT[name]
    write(tmp_path, {f"train-0.{ending}": first, f"train-1.{ending}": later})
    assert f"differs from train-0.{ending}" in refusal(tmp_path)


def test_a_held_out_files_labels_under_another_title_are_not_dropped(tmp_path):
    write(tmp_path, {"train.parquet": parquet(label=LABELS), "val.parquet": parquet(category=LABELS)})
    assert "differs from train.parquet in category" in refusal(tmp_path)


def test_two_variants_of_a_dataset_are_a_question(tmp_path):
    write(tmp_path, {f"{variant}/train-0.parquet": parquet(label=LABELS) for variant in ("full", "small")})
    assert list(map(len, make.outcomes(tmp_path))) == [6, 3, 3]


def test_two_of_our_own_datasets_never_have_their_classes_merged_by_number(tmp_path):
    kinds = {"pets": ["cat", "dog"], "trees": ["ash", "oak"]}
    for name, classes in kinds.items():
        build(write(tmp_path / name, [f"{own}/1.png" for own in classes]), tmp_path / "both" / name)
    both = tmp_path / "both"
    for options in ({}, {"format": "tfrecord"}):
        assert "Give one dataset itself as SOURCE" in refusal(both, **options)
        assert list(opened(both / "trees", **options).classes) == kinds["trees"]
    assert "other names for its labels" in refusal(both, format="tfrecord", files="*")
