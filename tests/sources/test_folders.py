import os
import pickle
import tarfile
import zipfile
from collections import Counter

import pytest

from shardwright.options.source import SourceOptions
from shardwright.sources import limits
from support import sources as make
from support.sources import left_out, placed, refusal, warnings, write


@pytest.fixture(params=["folder", "zip", "tar.gz"])
def lay_out(request, tmp_path):
    """Pictures at some paths, in a folder or an archive."""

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
    ({"a/b/cat/1.png": (None, "cat"), "a/b/dog/2.png": (None, "dog")}, {}, "a/b/, which is taken as a wrapper"),
    ({"a/train/cat/1.png": ("train", "cat"), "a/test/cat/2.png": ("test", "cat")}, {}, "wrapper"),
    ({"train/train/cat/1.png": ("train", "cat"), "test/images/2.png": ("test", None)}, {}, "test/images/ is taken"),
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
        (["cat/train/1.png", "cat/test/2.png", "dog/train/3.png"], "--layout 'class/split'"),
        (["w/cat/1.png", "w/dog/2.png", "w/3.png"], "holds both folders and pictures (w/3.png)"),
    ],
)
def test_a_layout_that_a_guess_could_misread_is_refused(lay_out, paths, named):
    assert named in refusal(lay_out(*paths))


def test_a_folder_without_pictures_does_not_change_the_layout(tmp_path):
    write(write(tmp_path, ["train/a/1.png"]), {"annotations/1.xml": "<a/>", "__MACOSX/train/a/._1.png": "x"})
    assert placed(tmp_path) == {"train/a/1.png": ("train", "a")}


def test_content_and_not_the_name_makes_a_picture(tmp_path):
    junk = ["a/.DS_Store", "a/._1.png", "a/Thumbs.db", ".ipynb_checkpoints/1.png", "README", "a/1.json", "b/BM.txt"]
    write(tmp_path, ["a/bare", "a/wrong.dat", "b/wrong.txt"])
    write(tmp_path, {"b/page.jpg": "<html>", **dict.fromkeys(junk, "BMW and more text than a header has")})
    os.mkfifo(tmp_path / "a/pipe.png")
    assert set(placed(tmp_path)) == {"a/bare", "a/wrong.dat", "b/wrong.txt", "b/page.jpg"}
    assert {key: fate for key, (fate, _) in left_out(tmp_path).items()} == dict.fromkeys(
        [*junk, "a/pipe.png"], "skipped"
    )


def test_links_are_followed_once(tmp_path):
    source = write(tmp_path, ["in/real/1.png", "away/2.png", "away/deep/3.png", "4.png"]) / "in"
    links = {
        "in/alias": "real",
        "in/far": "../away",
        "in/far2": "../away/deep",
        "in/real/up": "..",
        "in/real/top": "../..",
        "away/back": "../in",
        "in/real/4.png": "../../4.png",
        "in/real/gone.png": "nothing",
        "in/real/self.png": "self.png",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
    assert set(placed(source)) == {"real/1.png", "real/4.png", "far/2.png", "far/deep/3.png"}
    assert left_out(source) == {
        "alias": ("skipped", "linked twice: the same folder as real/"),
        "far2": ("skipped", "linked twice: the same folder as far/deep/"),
        **dict.fromkeys(["real/up", "real/top", "far/back"], ("skipped", "link to a folder above itself")),
        "real/gone.png": ("rejected", "broken link: to nothing"),
        "real/self.png": ("rejected", "broken link: to self.png"),
    }


def test_a_name_that_is_not_utf8_is_a_reject(tmp_path):
    write(tmp_path, {"a.tar": make.tarred({"a/\udce9.png": make.png("1"), "b/2.png": make.png("2")})})
    assert left_out(tmp_path / "a.tar") == {"a.tar:a/\\udce9.png": ("rejected", "name is not UTF-8")}


def test_a_file_over_the_limit_is_not_read(tmp_path):
    write(tmp_path, ["a/1.png", "b/2.png"])
    os.truncate(tmp_path / "b/2.png", limits.MAX_PICTURE_BYTES + 1)
    assert left_out(tmp_path)["b/2.png"][1].startswith("over the size limit")


def test_many_small_classes_make_full_chunks_and_a_small_source(tmp_path):
    content = make.png("1")
    source = make.opened(write(tmp_path, {f"person{i}/1.png": content for i in range(300)}))
    assert [len(chunk) for chunk in make.chunks(source)] == [128, 128, 44]
    assert b"person" not in pickle.dumps(source)


def test_an_archive_keeps_its_listing_out_of_the_graph(tmp_path):
    write(tmp_path, {"a.zip": make.zipped({"persona/1.png": b"", "personb/1.png": b""})})
    assert b"person" not in pickle.dumps(make.opened(tmp_path / "a.zip"))


def test_tar_links_and_replaced_members(tmp_path):
    members = [
        ("./a/1.png", b"old"),
        ("./a/1.png", b"new"),
        ("b/hard.png", (tarfile.LNKTYPE, "./a/1.png")),
        ("b/soft.png", (tarfile.SYMTYPE, "../a/1.png")),
        ("b/out.png", (tarfile.SYMTYPE, "../../secret.png")),
    ]
    found = make.scanned(write(tmp_path, {"t.tgz": make.tarred(members, make.gz)}) / "t.tgz")
    assert {key: row["content"] for key, row in found.items() if not row["fate"]} == dict.fromkeys(
        ["t.tgz:a/1.png", "t.tgz:b/hard.png", "t.tgz:b/soft.png"], b"new"
    )
    assert sorted(row["fate"] for row in found.values() if row["fate"]) == ["rejected", "skipped"]


@pytest.mark.parametrize("pack", [make.zipped, make.tarred])
@pytest.mark.parametrize("path", ["../b/2.png", "/b/2.png", "a/../../b/2.png", "..\\b\\2.png"])
def test_a_member_outside_the_archive_needs_leave(tmp_path, pack, path):
    source = write(tmp_path, {"d": pack({"a/1.png": b"1", path: b"2"})}) / "d"
    assert "--allow-outside" in refusal(source)
    assert placed(source, allow_outside=True)["d:b/2.png"] == (None, "b")


def test_a_zip_from_macos_keeps_its_accents(tmp_path):
    content = make.zipped({"caXX/1.png": b"1", "b/2.png": b"2"}).replace(b"caXX", "caé".encode())
    assert placed(write(tmp_path, {"a.zip": content}))["a.zip:caé/1.png"] == (None, "caé")


def test_damaged_archives_are_named(tmp_path):
    files = {"a/1.png": make.png("1"), "b/2.png": make.png("2")}
    stored = make.zipped(files, zipfile.ZIP_STORED)
    damaged = {
        "between-members.tar": make.tarred(files)[:1024],
        "in-a-member.tar": make.tarred(files)[:1700],
        "cut.tgz": make.tarred(files, make.gz)[:-4],
        "cut.zip": stored[:-30],
        "flipped.zip": stored.replace(b"IEND", b"IENd"),
    }
    write(tmp_path, damaged)
    for name in damaged:
        assert f"{name} is cut off or damaged" in refusal(tmp_path / name)


@pytest.mark.parametrize(
    ("files", "source", "options", "message"),
    [
        ({}, "nothing", {}, "does not exist"),
        ({}, "", {}, "holds no pictures"),
        ({"a/notes.txt": "x"}, "", {}, "It has a/notes.txt"),
        ({"a.zip": "<!DOCTYPE html>"}, "a.zip", {}, "web page"),
        ({"l.csv": "a,b"}, "l.csv", {}, "--labels"),
        (["1.png"], "1.png", {}, "is one picture"),
        (["a/1.png"], "", {"format": "coco"}, "must be one of folders, idx"),
        (["a/1.png"], "", {"format": "IDX"}, "holds no idx files"),
        (["a/1.png"], "", {"shape": "2x3"}, "--shape has no meaning"),
        (["a/1.png"], "", {"group_column": "g"}, "--group-column has no meaning"),
        (["a/1.png"], "", {"label_pattern": "(cat)"}, "such as '1.png'"),
        (["a/1.png"], "", {"label_pattern": "cat"}, "in brackets"),
        (["a/1.png"], "", {"layout": "class/class"}, "a word for each level"),
        (["a/1.png"], "", {"keep_columns": "age,weight"}, "Rename the column 'weight'"),
    ],
)
def test_bad_sources_and_options(tmp_path, files, source, options, message):
    assert message in refusal(write(tmp_path, files) / source, **options)


def test_flowers(real_data):
    counts = Counter(label for _, label in placed(real_data / "flowers").values())
    assert counts == {"daisy": 140, "dandelion": 100, "roses": 71, "sunflowers": 50, "tulips": 31}


def test_options_survive_a_manifest():
    options = SourceOptions(shape="5x7", keep_columns="b, a", label_column=2, layout="*/Class/", format="IDX")
    assert (options.shape, options.keep_columns, options.layout) == ((5, 7, 1), ("a", "b"), "*/class")
    assert SourceOptions(**options.model_dump(mode="json")) == options


def test_large_photos_come_in_smaller_chunks(tmp_path):
    write(tmp_path, {f"a/{number:03d}.png": b"" for number in range(150)})
    for number in range(10):
        os.truncate(tmp_path / f"a/{number:03d}.png", limits.CHUNK_PHOTO_BYTES // 4)
    assert [len(chunk) for chunk in make.chunks(make.opened(tmp_path))] == [4, 4, 128, 14]
