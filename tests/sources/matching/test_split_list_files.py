"""The files that say which images a split has."""

import pytest

from shardwright.sources.files import Folder
from shardwright.sources.files.label_files import label_files
from shardwright.sources.matching.images import Images
from shardwright.sources.matching.split_lists import SplitLists
from support.sources import refusal, write

A, B, C = IMAGES = ["one/a.jpg", "two/b.jpg", "two/c d.jpg"]


def read(root, files, given=None, images=IMAGES):
    tree = Folder(str(write(root, files)))
    return SplitLists(tree, Images(tree, images), label_files(tree, [f"{root}/{path}" for path in given or files]))


@pytest.mark.parametrize(
    "files",
    [
        {"train.txt": "a\n", "val.txt": "b\nc d\n"},
        {"train.txt": "\ufeff# names\r\n\r\none/a.jpg\r\n", "val.txt": "C:\\set\\two\\b.jpg\rtwo/c d.jpg\r"},
        {"train.txt": "one/a.jpg 3\n", "val.txt": "/old/two/b.jpg /old/masks/b.png\nc d.jpg\n"},
        {"trainval.txt": "a\nb\nc d\n", "val.txt": "b\nc d\n"},
        {"splits.csv": "file,split\na.jpg,train\nb.jpg,val\nc d.jpg,valid\n"},
        {"splits.json": '{"train": ["a"], "val": ["b", "c d"]}'},
        {"data.yaml": "path: /old/set\ntrain: ../one\nval: [two]\n"},
    ],
)
def test_lists_as_people_write_them(tmp_path, files):
    lists = read(tmp_path, files)
    assert (lists.splits, lists.strays, lists.warnings) == ({A: "train", B: "validation", C: "validation"}, {}, [])


def test_yaml_may_name_a_further_list(tmp_path):
    lists = read(tmp_path, {"data.yaml": "test: lists/1.txt", "lists/1.txt": "./one/a.jpg"}, ["data.yaml"])
    assert (lists.splits, lists.used) == ({A: "test"}, {"data.yaml", "lists/1.txt"})


def test_an_image_in_two_lists_goes_to_the_most_held_out(tmp_path):
    lists = read(tmp_path, {"train.txt": "a\nb\nc d", "val.txt": "a\nb", "test.txt": "a"})
    assert lists.splits == {A: "test", B: "validation", C: "train"} and "overlap in 2" in lists.warnings[0]


def test_a_copy_of_a_list_is_no_further_split(tmp_path):
    lists = read(tmp_path, {"train.txt": "a\nb", "val.txt": "b\na"})
    assert lists.splits == {A: "train", B: "train"} and "the same images" in lists.warnings[0]


def test_two_different_splits_stay_apart(tmp_path):
    lists = read(tmp_path, {"train.txt": "a", "test.txt": "b", "test-dev.txt": "c d"})
    assert lists.splits == {A: "train", B: "test", C: "test_dev"}


def test_a_line_that_names_no_one_image_places_none(tmp_path):
    lists = read(tmp_path, {"test.txt": "1\ngone\n"}, images=["x/1.jpg", "y/1.jpg"])
    reasons = {key: reason.partition(":")[0] for key, reason in lists.strays.items()}
    assert (lists.splits, reasons) == ({}, {"test.txt:1": "several images", "test.txt:gone": "unpaired"})


def test_each_folders_lists_speak_for_its_own_images(tmp_path):
    files = {"x/train.txt": "1\n2\n", "y/train.txt": "1\n", "y/test.txt": "2\n"}
    lists = read(tmp_path, files, images=["x/1.jpg", "y/1.jpg", "y/2.jpg"])
    assert (lists.splits, lists.overlap) == ({"x/1.jpg": "train", "y/1.jpg": "train", "y/2.jpg": "test"}, set())


def test_mere_numbers_find_names_that_have_one_number(tmp_path):
    lists = read(tmp_path, {"train.txt": "7", "test.txt": "8"}, images=["007_image.png", "008_image.png"])
    assert lists.splits == {"007_image.png": "train", "008_image.png": "test"}


def test_a_table_whose_splits_are_lost_is_refused(tmp_path):
    root = write(write(tmp_path, ["x/a.png", "y/b.png"]), {"s.csv": "file,split\na.png,\nb.png,\n"})
    assert "names no split" in refusal(root, split_lists=root / "s.csv")
