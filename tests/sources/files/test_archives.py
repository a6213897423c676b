import pickle
import tarfile
import zipfile

import pytest

from support import sources as make
from support.sources import placed, refusal, write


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
