from collections import Counter

import pytest

from support import sources as make
from support.sources import placed, refusal, warnings, write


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
    ({"train/cat/1.png": ("train", "cat"), "test/2.png": ("test", None)}, {}, "test/ has no class folders"),
    ({"1.png": (None, None)}, {}, "unlabelled"),
    ({"cat/1.png": (None, "cat")}, {}, "only class"),
    ({"a/b/cat/1.png": (None, "cat"), "a/b/dog/2.png": (None, "dog")}, {}, "a/b/ is taken as a wrapper"),
    ({"a/train/cat/1.png": ("train", "cat"), "a/test/cat/2.png": ("test", "cat")}, {}, "wrapper"),
    (
        {"train/train/cat/1.png": ("train", "cat"), "test/images/2.png": ("test", None)},
        {},
        "test/images/, train/train/ are",
    ),
    ({"cat/1.png": (None, "cat"), "dog/2.png": (None, "dog"), "3.png": None}, {}, "loose beside the class folders"),
    ({"train/cat/1.png": ("train", "cat"), "train/3.png": None}, {}, "train/3.png"),
    ({"sea lion/1.png": (None, "sea lion"), "Sealion/2.png": (None, "Sealion")}, {}, "'Sealion' and 'sea lion'"),
    ({"val/a/1.png": ("validation", "a"), "dev/a/2.png": ("validation", "a")}, {}, "are one split"),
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


@pytest.mark.parametrize(
    ("paths", "named"),
    [
        (["cat/1.png", "dog/2.png", "test/3.png"], "test/ looks like a split, unlike cat/, dog/"),
        (["w/cat/1.png", "w/test/3.png"], "--layout '*/class'"),
        (["cat/train/1.png", "cat/test/2.png", "dog/train/3.png"], "--layout class/split"),
        (["w/cat/1.png", "w/dog/2.png", "w/3.png"], "holds both folders and images (w/3.png)"),
    ],
)
def test_a_layout_that_a_guess_could_misread_is_refused(lay_out, paths, named):
    assert named in refusal(lay_out(*paths))


def test_a_folder_without_images_does_not_change_the_layout(tmp_path):
    write(write(tmp_path, ["train/a/1.png"]), {"annotations/1.xml": "<a/>", "__MACOSX/train/a/._1.png": "x"})
    assert placed(tmp_path) == {"train/a/1.png": ("train", "a")}


def test_flowers(real_data):
    counts = Counter(label for _, label in placed(real_data / "flowers").values())
    assert counts == {"daisy": 140, "dandelion": 100, "roses": 71, "sunflowers": 50, "tulips": 31}
