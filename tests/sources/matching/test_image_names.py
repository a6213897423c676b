"""From a name in an annotation or a list to the image that it means."""

import unicodedata

import pytest

from shardwright.sources.files import Folder
from shardwright.sources.matching.images import Images, Name


@pytest.fixture
def find(tmp_path):
    def found(paths, *given):
        wanted = [Name(name) if isinstance(name, str) else name for name in given]
        return Images(Folder(str(tmp_path)), paths).find(wanted)

    return found


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("1.jpg", "images/1.jpg"),
        ("1", "images/1.jpg"),
        ("./images//1.jpg", "images/1.jpg"),
        ("C:\\data\\images\\1.jpg", "images/1.jpg"),
        ("/home/me/set/images/1.jpg", "images/1.jpg"),
        ("IMG.JPG", "img.jpg"),
        ("7", "007.jpg"),
        ("7.0", "007.jpg"),
        ("1.jpg", "1.jpg.png"),
        ("1.jpg", "1.png"),
        ("a.b", "a.b.jpg"),
        (unicodedata.normalize("NFD", "é.jpg"), "é.jpg"),
        ("é.jpg", unicodedata.normalize("NFD", "é.jpg")),
    ],
)
def test_a_name_as_people_write_it(find, name, path):
    assert find([path, "other.jpg"], name) == [[path]]


@pytest.mark.parametrize("name", ["1", "110.jpg", "11_a.jpg", "", "a"])
def test_a_near_miss_finds_nothing(find, name):
    assert find(["a/11.jpg"], name) == [[]]


def test_the_folder_tells_namesakes_apart(find):
    paths = ["a/1.jpg", "b/1.jpg"]
    assert find(paths, "/old/b/1.jpg", "a/1.jpg") == [["b/1.jpg"], ["a/1.jpg"]]
    assert find(paths, Name("1.jpg", origin="b/set.json")) == [["b/1.jpg"]]
    assert find(paths, "1.jpg") == [paths]


def test_so_does_the_split(find):
    assert find(["train/1.jpg", "val/1.jpg"], Name("1.jpg", "set.csv", "validation")) == [["val/1.jpg"]]


@pytest.mark.parametrize("count", [2, 30])
@pytest.mark.parametrize("start", ["", "/old/set/"])
def test_a_deleted_image_has_no_stand_in(find, start, count):
    paths = [f"v{folder}/{n}.jpg" for folder in range(count) for n in (1, 2)]
    assert find(paths[1:], *(start + path for path in paths)) == [[], *([path] for path in paths[1:])]


def test_nor_has_a_deleted_folder(find):
    assert find(["b/1.jpg", "b/2.jpg"], "a/2.jpg", "b/1.jpg") == [[], ["b/1.jpg"]]
    assert find(["train/1.jpg"], "test/1.jpg") == [[]]


def test_an_exact_name_keeps_its_image_from_a_loose_one(find):
    assert find(["007.jpg"], "007", "7") == [["007.jpg"], []]
    assert find(["007.jpg", "7.jpg"], "007", "7") == [["007.jpg"], ["7.jpg"]]


def test_another_ending_counts_only_where_no_name_has_its_own(find):
    assert find(["1.png", "2.png"], "1.jpg", "2.jpg") == [["1.png"], ["2.png"]]
    assert find(["1.jpg", "2.png"], "1.jpg", "2.jpg") == [["1.jpg"], []]


def test_a_title_or_a_label_is_no_image(tmp_path):
    images = Images(Folder(str(tmp_path)), ["cat/1.jpg"])
    assert [images.has(text) for text in ("1", "cat/1.jpg", "cat", "dog/1.jpg", "")] == [
        True,
        True,
        False,
        False,
        False,
    ]
