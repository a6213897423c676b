"""The guarantees that every store gives."""

import io
import random
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from shardwright import storage
from shardwright.errors import ShardwrightError


@pytest.fixture(params=["disk", "s3", pytest.param("gcs", marks=pytest.mark.slow)])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else request.getfixturevalue(request.param).root


def test_names_are_literal(root):
    names = ["a[1].jpg", "a1.jpg", "50% off #2?.png", "a%20b", "a b+c&d=e", "é/猫.gz", "*", "back\\slash", "~{x}"]
    for name in names:
        storage.write(f"{root}/d/{name}", name.encode())
    assert sorted(entry.path for entry in storage.walk(f"{root}/d")) == sorted(f"{root}/d/{name}" for name in names)
    assert [storage.read(f"{root}/d/{name}").decode() for name in names] == names
    storage.delete([f"{root}/d/gone", f"{root}/d/*", f"{root}/d/a[1].jpg", f"{root}/d/a b+c&d=e"])
    assert len(list(storage.walk(root))) == len(names) - 3
    assert storage.stat(f"{root}/d/a1.jpg").size == 6


def test_a_folder_is_not_a_prefix_of_its_neighbour(root):
    for name in ["d/b", "d/a", "d/in/c", "d2/e", "d.txt"]:
        storage.write(f"{root}/{name}", b"x")
    files, folders = storage.children(f"{root}/d")
    assert ([entry.path for entry in files], folders) == ([f"{root}/d/a", f"{root}/d/b"], [f"{root}/d/in"])
    assert storage.children(root)[1] == [f"{root}/d", f"{root}/d2"]
    assert storage.stat(f"{root}/d") is None and storage.stat(root) is None
    storage.delete_tree(f"{root}/d")
    assert sorted(entry.path for entry in storage.walk(root)) == [f"{root}/d.txt", f"{root}/d2/e"]


def test_missing_and_empty_files(root):
    storage.write(f"{root}/empty", b"")
    found = list(storage.read_many([f"{root}/none", f"{root}/empty"]))
    assert found[0] is None and found[1][0] == b""
    assert [entry.size for entry in storage.walk(root)] == [0]
    assert storage.open_read(f"{root}/empty").read() == b""
    assert storage.children(f"{root}/none") == ([], [])
    for read in (storage.read, storage.open_read):
        with pytest.raises(FileNotFoundError):
            read(f"{root}/none")


def test_a_stamp_is_the_same_however_it_is_learnt_and_follows_the_content(root):
    path = f"{root}/f"
    storage.write(path, b"one")
    entries = [storage.stat(path), *storage.walk(root), *storage.children(root)[0], next(storage.read_many([path]))[1]]
    (stamp,) = {entry.stamp for entry in entries}
    storage.write(path, b"two")
    assert storage.stat(path).stamp != stamp


def test_ranges_come_back_in_order_and_short_where_the_file_ends(root):
    data = random.Random(0).randbytes(2**20)
    storage.write(f"{root}/f", data)
    storage.write(f"{root}/g", data[:10])
    wanted = [(900_000, 50), (0, 10), (5, 10), (2**20 - 3, 10), (400_000, 0), (2**21, 4)]
    ranges = [(f"{root}/f", *span) for span in wanted] + [(f"{root}/none", 0, 4), (f"{root}/g", 10, 4)]
    assert storage.read_ranges(ranges) == [data[start : start + length] for start, length in wanted] + [b"", b""]


def test_a_stream_reads_and_seeks_like_a_file(root):
    chance = random.Random(1)
    model = io.BytesIO(chance.randbytes(700_000))
    storage.write(f"{root}/f", model.getvalue())
    with storage.open_read(f"{root}/f") as file:
        for _ in range(40):
            move = chance.choice([(chance.randrange(710_000), 0), (chance.randrange(9), 1), (-chance.randrange(99), 2)])
            size = chance.choice([-1, 1, 5000, 200_000])
            assert (file.seek(*move), file.read(size), file.tell()) == (
                model.seek(*move),
                model.read(size),
                model.tell(),
            )


def test_an_archive_can_be_written_and_read_in_place(root):
    with storage.create(f"{root}/a.zip") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x", b"y" * 1000)
    assert zipfile.ZipFile(storage.open_read(f"{root}/a.zip")).read("x") == b"y" * 1000


def test_a_file_appears_whole_or_not_at_all(root):
    storage.write(f"{root}/f", b"old")
    with pytest.raises(KeyError), storage.create(f"{root}/f") as file:
        file.write(b"new")
        file.flush()
        assert storage.read(f"{root}/f") == b"old"
        raise KeyError
    assert [storage.read(entry.path) for entry in storage.walk(root)] == [b"old"]


def test_a_file_larger_than_one_upload_part(root):
    if root.startswith("gs:"):
        pytest.skip("the emulator has no multipart upload")
    data = random.Random(2).randbytes(17 * 2**20)
    storage.write(f"{root}/f", data)
    assert storage.read(f"{root}/f") == data


def test_one_of_many_racing_writers_creates_the_file(root):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda i: storage.write_new(f"{root}/f", bytes([i])), range(8)))
    assert won.count(True) == 1
    assert storage.read(f"{root}/f") == bytes([won.index(True)])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("s3://b/d/", "s3://b/d"),
        ("S3://b//D/./e", "s3://b/D/e"),
        ("s3a://b/", "s3://b"),
        ("gcs://b/me@home", "gs://b/me@home"),
        (Path("gs://b/d"), "gs://b/d"),
        ("file:///data/my%20photos", "/data/my photos"),
    ],
)
def test_urls_as_people_type_them(typed, meant):
    assert storage.absolute(typed) == meant


@pytest.mark.parametrize(
    "url", ["s3://", "az://b/d", "https://localhost/a?sig=hush", "s3://id:hush@b/d", "s3://id:hush/x@b"]
)
def test_other_urls_are_refused_without_repeating_a_secret(url):
    with pytest.raises(ShardwrightError, match=r"s3://BUCKET|credentials") as caught:
        storage.absolute(url)
    assert "hush" not in str(caught.value)
