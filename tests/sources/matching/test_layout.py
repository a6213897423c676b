from collections import Counter

import pytest

from support import sources as make
from support.sources import choices, placed, warnings, write


@pytest.fixture(params=["folder", "zip", "tar.gz"])
def lay_out(request, tmp_path):
    """Images at some paths, in a folder or an archive."""

    def source(*paths):
        if request.param == "folder":
            return write(tmp_path, paths)
        files = {path: make.png(path) for path in paths}
        content = make.zipped(files) if request.param == "zip" else make.tarred(files, make.gz)
        return write(tmp_path, {"download": content}) / "download"

    return source


# The split and class of each path (none where it is skipped), the options, and a part of the warning.
LAYOUTS = [
    ({"cat/1.png": (None, "cat"), "dog/a/b/2.png": (None, "dog")}, {}, ""),
    ({"Training/cat/1.png": ("train", "cat"), "val/dog/x/2.png": ("validation", "dog")}, {}, ""),
    ({"train/cat/1.png": ("train", "cat"), "test/2.png": ("test", None)}, {}, "no class folders in test"),
    ({"1.png": (None, None)}, {}, "unlabelled"),
    ({"cat/1.png": (None, "cat")}, {}, "the only class"),
    ({"a/b/cat/1.png": (None, "cat"), "a/b/dog/2.png": (None, "dog")}, {}, ""),
    ({"a/train/cat/1.png": ("train", "cat"), "a/test/cat/2.png": ("test", "cat")}, {}, ""),
    (
        {"train/train/cat/1.png": ("train", "cat"), "test/images/2.png": ("test", None)},
        {},
        "no class folders in test",
    ),
    ({"cat/1.png": (None, "cat"), "dog/2.png": (None, "dog"), "3.png": None}, {}, "are skipped: 3.png"),
    ({"train/cat/1.png": ("train", "cat"), "train/3.png": None}, {}, "train/3.png"),
    ({"sea lion/1.png": (None, "sea lion"), "Sealion/2.png": (None, "Sealion")}, {}, ""),
    ({"val/a/1.png": ("validation", "a"), "dev/a/2.png": ("dev_set", "a")}, {}, ""),
    ({"train/é/1.png": ("train", "é"), "test/e\u0301/2.png": ("test", "é")}, {}, ""),
    ({"a [b]/#1 %20 'q\".png": (None, "a [b]"), "猫/*?.png": (None, "猫")}, {}, ""),
    ({"valid/1.png": (None, "valid"), "invalid/2.png": (None, "invalid")}, {"layout": "class"}, ""),
    ({"train/a/1.png": ("train", "a"), "extra/a/2.png": ("extra", "a")}, {"layout": "split/class"}, ""),
    ({"a/train/1.png": ("train", "a"), "b/test/2.png": ("test", "b")}, {"layout": "class/split"}, ""),
    ({"a/1.png": (None, None), "b/2.png": (None, None)}, {"layout": "none"}, ""),
    (
        {"train/cat.1.png": ("train", "cat"), "train/3.png": None, "test/2.png": ("test", None)},
        {"label_pattern": r"^([a-z]+)\."},
        "test split matches",
    ),
]


@pytest.mark.parametrize(("expected", "options", "warning"), LAYOUTS)
def test_layouts(lay_out, expected, options, warning):
    source = lay_out(*expected)
    found = {key.removeprefix("download:"): place for key, place in placed(source, **options).items()}
    assert found == {path: place for path, place in expected.items() if place}
    assert len(make.scanned(source, **options)) == len(expected)
    assert warning in warnings(source, **options) if warning else not warnings(source, **options)


# The split and class of each path (none where it is left out), and the choice that gives them.
DOUBTFUL = {
    "a class called test": ({"cat/1.png": (None, "cat"), "test/3.png": (None, "test")}, {"layout": "class"}),
    "the same in a wrapper": ({"w/cat/1.png": (None, "cat"), "w/test/3.png": (None, "test")}, {"layout": "*/class"}),
    "a split of another name": (
        {"train/a/1.png": ("train", "a"), "wild/a/2.png": ("wild", "a")},
        {"layout": "split/class"},
    ),
    "splits inside the classes": (
        {"cat/train/1.png": ("train", "cat"), "cat/test/2.png": ("test", "cat"), "dog/train/3.png": ("train", "dog")},
        {"layout": "class/split"},
    ),
    "an image in the wrapper": (
        {"w/cat/1.png": (None, "cat"), "w/dog/2.png": (None, "dog"), "w/3.png": None},
        {"layout": "*/class"},
    ),
    "a folder for each sample": (
        {"train/a1/images/a1.png": ("train", None), "train/b2/images/b2.png": ("train", None)},
        {"layout": "split"},
    ),
    "the same without splits": ({"a1/images/1.png": (None, None), "b2/images/2.png": (None, None)}, {"layout": "none"}),
    "batches": ({"batch_1/1.png": (None, None), "batch_2/2.png": (None, None)}, {"layout": "none"}),
    "mostly loose": ({"1.png": (None, None), "2.png": (None, None), "old/3.png": (None, None)}, {"layout": "none"}),
    "a folder that is no class": (
        {"cat/1.png": (None, "cat"), "dog/2.png": (None, "dog"), "unsorted/3.png": None},
        {"exclude": ["unsorted"]},
    ),
    "splits and classes in one name": (
        {f"{c}_{split}/1.png": (split, None) for c in ("cat", "dog") for split in ("train", "test")},
        {"layout": "split"},
    ),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_layout_that_a_guess_could_misread_is_a_question(tmp_path, name):
    expected, right = DOUBTFUL[name]
    assert right in choices(write(tmp_path, list(expected)))
    assert placed(tmp_path, **right) == {path: place for path, place in expected.items() if place}


def test_an_archive_raises_the_same_question(lay_out):
    assert {"layout": "class"} in choices(lay_out("cat/1.png", "dog/2.png", "test/3.png"))


def test_a_folder_without_images_does_not_change_the_layout(tmp_path):
    write(write(tmp_path, ["train/a/1.png"]), {"annotations/1.xml": "<a/>", "__MACOSX/train/a/._1.png": "x"})
    assert placed(tmp_path) == {"train/a/1.png": ("train", "a")}


def test_flowers(real_data):
    counts = Counter(label for _, label in placed(real_data / "flowers").values())
    assert counts == {"daisy": 140, "dandelion": 100, "roses": 71, "sunflowers": 50, "tulips": 31}
