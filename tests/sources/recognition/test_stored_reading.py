"""On a rebuild, what was added to a source never changes how the rest is read."""

import pytest

from shardwright.sources.questions import Undecided
from support import sources as make
from support.sources import write

HEADER = "file,label\n"
TABLE = HEADER + "1.png,ash\n2.png,oak\n"
FLAT, CLASSES = ["1.png", "2.png"], ["ash/1.png", "oak/2.png"]
SPLITS = ["train/ash/1.png", "train/oak/2.png", "test/3.png", "test/4.png"]
MARKS = "file,ash,oak\n1.png,1,0\n2.png,0,1\n"


def places(source):
    rows = (row for chunk in make.chunks(source) for row in chunk.to_pylist())
    return {row["key"]: (row["given_split"] or "train", row["class_name"]) for row in rows if not row["fate"]}


def grown(root, images, files, more_images, more_files):
    """The places at first, and the request for the source after it has grown."""
    earlier = make.opened(write(write(root, images), files))
    before = places(earlier)
    return before, make.requested(write(write(root, more_images), more_files), stored=earlier.reading)


# The images and other files at first, and those that come later.
FOLLOWED = {
    "a class": (CLASSES, {}, ["elm/3.png"], {}),
    "a split": (SPLITS, {}, ["val/ash/5.png"], {}),
    "a row": (FLAT, {"metadata.csv": TABLE}, ["3.png"], {"metadata.csv": TABLE + "3.png,elm\n"}),
    "a table": (
        ["train/1.png", "train/2.png"],
        {"train/metadata.csv": TABLE},
        ["test/1.png"],
        {"test/metadata.csv": "class,file\noak,1.png\n"},
    ),
    "a column with a likelier title": (
        FLAT,
        {"metadata.csv": "file,tree\n1.png,ash\n2.png,oak\n"},
        [],
        {"metadata.csv": "file,tree,label\n1.png,ash,x\n2.png,oak,y\n"},
    ),
    "a second column that names files": (
        FLAT,
        {"metadata.csv": "id,label\n1,ash\n2,oak\n"},
        [],
        {"metadata.csv": "id,label,file\n1,ash,2.png\n2,oak,1.png\n"},
    ),
}
ASKED = {
    "a class beside the wrapped ones": (["all/ash/1.png", "all/oak/2.png"], {}, ["elm/3.png"], {}),
    "a split beside the classes": (CLASSES, {}, ["test/ash/3.png"], {}),
    "a folder beside the splits": (SPLITS, {}, ["new/ash/5.png"], {}),
    "a folder in a flat split": (SPLITS, {}, ["test/ash/5.png"], {}),
    "a folder among loose images": (FLAT, {}, ["ash/3.png"], {}),
    "a table of other labels": (CLASSES, {}, [], {"metadata.csv": HEADER + "1.png,x\n2.png,x\n"}),
    "lists of splits": (CLASSES, {}, [], {"train.txt": "ash/1.png", "test.txt": "oak/2.png"}),
    "a column of splits": (
        FLAT,
        {"metadata.csv": TABLE},
        [],
        {"metadata.csv": "file,label,split\n1.png,ash,train\n2.png,oak,test\n"},
    ),
    "a row with two labels": (FLAT, {"metadata.csv": TABLE}, ["3.png"], {"metadata.csv": TABLE + "3.png,ash|oak\n"}),
    "a row with two marks": (FLAT, {"_classes.csv": MARKS}, ["3.png"], {"_classes.csv": MARKS + "3.png,1,1\n"}),
}


@pytest.mark.parametrize("name", FOLLOWED)
def test_what_fits_the_reading_is_read_by_it(tmp_path, name):
    before, request = grown(tmp_path, *FOLLOWED[name])
    after = places(request.open())
    assert before.items() <= after.items() and after.keys() - before.keys() == set(FOLLOWED[name][2])


@pytest.mark.parametrize("name", ASKED)
def test_what_contradicts_it_is_a_question_and_one_choice_keeps_the_rest(tmp_path, name):
    before, request = grown(tmp_path, *ASKED[name])
    with pytest.raises(Undecided) as caught:
        request.open()
    (question,) = caught.value.asked
    assert any(before.items() <= places(request.answered(own.options).open()).items() for own in question.choices)
