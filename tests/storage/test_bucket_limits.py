"""Credentials for one folder, the root of a bucket, and objects that are stored compressed."""

import gzip
import re
import threading
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from shardwright import Dataset, storage
from shardwright.errors import BuildFailure, ShardwrightError
from shardwright.format import releases
from support.builds import build, class_folders, shard_bytes
from support.history import run, states
from support.scale import Proxy, isolate, proxy, upload

pytestmark = [pytest.mark.rebuilds, pytest.mark.usefixtures("short_pauses")]


def allow_only(s3, *folders, hide_missing=False):
    """Refuse what a policy for `FOLDER/*` refuses. With `hide_missing`, a key that does not exist is refused too."""

    def policy(request):
        url = urlsplit(request.path)
        key, query = unquote(url.path).removeprefix(f"/{s3.bucket}").removeprefix("/"), parse_qs(url.query)
        if request.method == "POST" and not key:  # a bulk delete, whose keys are in its body
            return None
        if not (key or query.get("prefix", [""])[0]).startswith(tuple(f"{folder}/" for folder in folders)):
            return 403
        if hide_missing and key and request.method in ("GET", "HEAD"):
            listed = s3.client.list_objects_v2(Bucket=s3.bucket, Prefix=key).get("Contents", [])
            return None if key in [each["Key"] for each in listed] else 403
        return None

    s3.fault = policy


def upload_shards(tmp_path, url):
    build(class_folders(tmp_path / "photos", {"cat": 3, "dog": 3}), tmp_path / "local", shards=1, encoding="png")
    (content,) = shard_bytes(tmp_path / "local").values()
    storage.write(f"{url}/a.tfrecord", content)


@pytest.mark.parametrize("hide_missing", [False, True])
def test_credentials_for_two_folders_are_enough(s3, tmp_path, hide_missing):
    source = upload(class_folders(tmp_path, {"cat": 3, "dog": 3}), f"{s3.root}/team/photos")
    output = f"{s3.root}/team/dataset"
    allow_only(s3, "team/photos", "team/dataset", hide_missing=hide_missing)
    assert [build(source, output, seed=seed).version for seed in (1, 2)] == [1, 2]
    run("prune", output, "--keep", 1, "--older-than", 0)
    assert states(output) == {1: "pruned", 2: "available"}
    run("verify", output)
    assert storage.stat(output) is None
    with pytest.raises(BuildFailure, match=r"team/other.*: access was refused"):
        build(source, f"{s3.root}/team/other")


@pytest.mark.parametrize("key", ["f", "d/f", "d/.f", "d/f.png"])
def test_a_forbidden_object_is_not_a_missing_one(s3, key):
    for name in (key, f"{key[:-1]}!", f"{key}2"):
        storage.write(f"{s3.root}/{name}", b"x")
    s3.fault = lambda request: None if "list-type" in request.path else 403
    for step in (storage.stat, storage.read, storage.open_read):
        with pytest.raises(PermissionError):
            step(f"{s3.root}/{key}")
    assert storage.stat(f"{s3.root}/{key}1") is None


def test_tfrecords_need_no_access_to_the_folder_above(s3, tmp_path):
    upload_shards(tmp_path, f"{s3.root}/team/records")
    allow_only(s3, "team/records")
    assert build(f"{s3.root}/team/records", tmp_path / "out").written == 6


@pytest.mark.parametrize("source", ["", "/a.tfrecord"])
def test_tfrecords_at_the_root_send_no_request_to_another_bucket(s3, tmp_path, source):
    upload_shards(tmp_path, s3.root)
    assert build(s3.root + source, tmp_path / "out").written == 6
    assert {re.split("[/?]", request.path)[1] for request in s3.requests} == {s3.bucket}


def test_a_recipe_cannot_lead_out_of_its_bucket(s3, tmp_path):
    storage.write(f"{s3.root}/recipe.toml", f'source = "../photos"\noutput = "{tmp_path}/out"\n'.encode())
    with pytest.raises(ShardwrightError, match="leads out of the bucket"):
        run("build", "--config", f"{s3.root}/recipe.toml")
    assert {re.split("[/?]", request.path)[1] for request in s3.requests} == {s3.bucket}


@pytest.mark.parametrize(
    ("folder", "relative", "meant"),
    [
        ("s3://b/d", "../f", "s3://b/f"),
        ("s3://b/d", "..", "s3://b"),
        ("s3://b", "..f", "s3://b/..f"),
        ("s3://b", "../f", None),
        ("s3://b/d", "../../b/f", None),
        ("gs://b", "d/../..", None),
        ("/d", "../../f", "/f"),
    ],
)
def test_a_relative_path_stays_in_its_bucket(folder, relative, meant):
    assert storage.resolve(folder, relative) == meant


class Transcoding(Proxy):
    """Answers as Cloud Storage does for a gzip-encoded object: unpacked, whole, and with a weak tag or none."""

    def forward(self, request, body):
        return 200, [("Last-Modified", "Mon, 05 Jan 2026 10:00:00 GMT"), *self.tag], b"unpacked"


@pytest.mark.parametrize("tag", [[], [("ETag", 'W/"1"')]])
def test_an_object_that_cloud_storage_unpacks_is_named(monkeypatch, tag):
    with proxy(None, Transcoding) as server:
        server.tag = tag
        isolate(monkeypatch, STORAGE_EMULATOR_HOST=server.url)
        for step in (storage.stat, storage.read, storage.open_read, lambda path: storage.read_ranges([(path, 1, 2)])):
            with pytest.raises(ShardwrightError, match=r"gs://bucket/a\.png .*Content-Encoding: gzip"):
                step("gs://bucket/a.png")


def test_an_image_that_arrives_packed_is_named_and_an_archive_is_read(s3, tmp_path):
    source = upload(class_folders(tmp_path / "photos", {"cat": 3, "dog": 3}), f"{s3.root}/photos")
    packed = gzip.compress((tmp_path / "photos/cat/000.png").read_bytes())
    for key in ("photos/cat/000.png", "a.tar.gz"):
        s3.client.put_object(Bucket=s3.bucket, Key=key, Body=packed, ContentEncoding="gzip")
    with pytest.raises(ShardwrightError, match=r"cat/000\.png .*Content-Encoding: gzip"):
        build(source, tmp_path / "out")
    assert storage.read(f"{s3.root}/a.tar.gz") == storage.open_read(f"{s3.root}/a.tar.gz").read() == packed


def test_versions_asks_about_its_releases_together(s3, tmp_path):
    build(class_folders(tmp_path, {"cat": 3, "dog": 3}), s3.root)
    for number in range(2, 9):
        releases.append(s3.root, releases.Release(number=number, id=releases.new_run_id(), created=releases.now()))
    together = threading.Barrier(8, timeout=60)

    def hold(request):  # answers none until all have asked
        if re.search(r"/releases/\d|prefix=versions/", unquote(request.path)):
            together.wait()

    s3.fault, s3.requests = hold, []
    assert states(s3.root) == {1: "available", **dict.fromkeys(range(2, 8), "pruned"), 8: "unreadable"}
    assert len(s3.requests) <= 2 * 8 + 5
    s3.fault = lambda request: None
    assert Dataset.open(s3.root, 1).counts == {"train": 6}
