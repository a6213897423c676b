"""Whole builds and commands with their files in a bucket."""

import random
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

import shardwright
from shardwright import cli, storage
from shardwright.errors import BuildFailure
from shardwright.format import releases
from support.builds import build, class_folders, command, noise, records, save, shard_bytes
from support.scale import SECRET, shards, upload

pytestmark = pytest.mark.rebuilds

RECIPE = {"size": 8, "split": "train=0.8,test=0.2", "shards": 2}


def run(*arguments):
    result = CliRunner().invoke(cli.shardwright, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.slow
def test_a_datasets_life_on_a_server_that_fails_now_and_then(s3, tmp_path):
    local, output = class_folders(tmp_path / "source", {"cat": 1010, "dog": 40}), f"{s3.root}/out"
    source, chance = upload(local, f"{s3.root}/photos"), random.Random(0)
    s3.fault, s3.requests = lambda request: 500 if chance.random() < 0.03 else None, []

    assert build(source, output, **RECIPE).written == 1050
    assert any("continuation-token" in request.path for request in s3.requests)
    assert len(s3.requests) < 1.25 * 1050
    build(local, tmp_path / "out", **RECIPE)
    assert shards(output) == shard_bytes(tmp_path / "out")

    s3.requests.clear()
    assert build(source, output, **RECIPE).status == "unchanged"
    assert len(s3.requests) < 100

    save(local / "dog/000.png", noise("edited"))
    storage.write(f"{source}/dog/000.png", (local / "dog/000.png").read_bytes())
    assert build(source, output, **RECIPE).decoded == build(local, tmp_path / "out", **RECIPE).decoded == 1
    assert shards(output) == shard_bytes(tmp_path / "out")

    assert "dog/000.png" in run("diff", output)
    assert "cat/1009.png" in run("index", output)
    for arguments in (["info"], ["versions"], ["pin"], ["unpin", 2], ["rollback", 1], ["rollback", 2]):
        run(arguments[0], output, *arguments[1:])
    run("prune", output, "--keep", 1, "--older-than", 0)
    assert len(storage.children(f"{output}/versions")[1]) == 1
    run("verify", output)
    assert not any(SECRET.encode() in storage.read(entry.path) for entry in storage.walk(output))

    keys = [
        key.decode()
        for batch in shardwright.load(output, "test", batch_size=64, as_dict=True)
        for key in batch["key"].numpy()
    ]
    assert sorted(keys) == sorted(record["key"] for record in records(tmp_path / "out", "test"))


@pytest.mark.slow
def test_small_images_take_far_fewer_requests_than_records(s3, tmp_path):
    chance = np.random.default_rng(0)
    np.savez(
        tmp_path / "digits.npz", x=chance.integers(0, 256, (20_000, 12, 12), np.uint8), y=chance.integers(0, 10, 20_000)
    )
    upload(tmp_path, f"{s3.root}/source")
    s3.requests.clear()
    assert build(f"{s3.root}/source/digits.npz", f"{s3.root}/out", shards=8).written == 20_000
    assert len(s3.requests) < 200


@pytest.mark.parametrize("store", ["s3", pytest.param("gcs", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_the_command_with_worker_processes_a_recipe_and_a_label_table_in_the_bucket(store, request, tmp_path):
    root = request.getfixturevalue(store).root
    class_folders(tmp_path / "in/photos", {"all": 12})
    rows = "".join(f"all/{i:03d}.png,{'even' if i % 2 == 0 else 'odd'}\n" for i in range(12))
    (tmp_path / "in/labels.csv").write_text("file,label\n" + rows)
    (tmp_path / "in/recipe.toml").write_text('source = "photos"\noutput = "out"\nlabels = "labels.csv"\nsize = 8\n')
    upload(tmp_path / "in", root)
    done = command("build", "--config", f"{root}/recipe.toml", "--workers", 2)
    assert done.returncode == 0, done.stderr
    build(tmp_path / "in/photos", tmp_path / "out", labels=tmp_path / "in/labels.csv", size=8)
    assert shards(f"{root}/out") == shard_bytes(tmp_path / "out")
    assert build(f"{root}/photos", f"{root}/out", labels=f"{root}/labels.csv", size=8).status == "unchanged"


def test_of_two_builds_that_publish_at_the_same_moment_one_loses(s3, tmp_path):
    source, output = class_folders(tmp_path, {"cat": 5, "dog": 5}), f"{s3.root}/out"
    together = threading.Barrier(2, timeout=300)

    def hold(request):
        if request.method == "PUT" and "/releases/" in request.path:
            together.wait()

    s3.fault = hold
    with ThreadPoolExecutor() as pool:
        done = list(pool.map(lambda seed: command("build", source, output, "--seed", seed, "--workers", 1), [1, 2]))
    winner, loser = sorted(done, key=lambda process: process.returncode)
    assert (winner.returncode, loser.returncode) == (0, 1)
    assert "published version 1" in loser.stderr
    assert releases.numbers(output) == [1]
    run("verify", output)


def test_a_lasting_error_fails_the_build_and_rejects_nothing(s3, tmp_path, short_pauses):
    source, output = upload(class_folders(tmp_path, {"cat": 20, "dog": 20}), f"{s3.root}/photos"), f"{s3.root}/out"
    s3.fault = lambda request: 500 if request.path.endswith("dog/017.png") else None
    with pytest.raises(BuildFailure, match=r"dog/017\.png.*500"):
        build(source, output, **RECIPE)
    assert releases.numbers(output) == []
    s3.fault = lambda request: None
    assert build(source, output, **RECIPE).written == 40


def test_an_outage_that_lasts_is_waited_for_once_and_its_first_victim_is_named(s3, tmp_path, short_pauses):
    source, output = upload(class_folders(tmp_path, {"cat": 2, "dog": 2}), f"{s3.root}/photos"), f"{s3.root}/out"

    def fail_from_the_shard_on(request):
        if request.method == "PUT" and request.path.endswith(".tfrecord"):
            s3.fault = lambda request: 503
            return 503
        return None

    s3.fault = fail_from_the_shard_on
    with pytest.raises(BuildFailure, match=r"\.tfrecord: the store answered 503 .* tried for 150 seconds"):
        build(source, output)
    assert short_pauses.now < 160
    s3.fault = lambda request: None
    assert build(source, output).decoded == 0


def test_empty_label_files_are_read_once_and_never_asked_about(s3, tmp_path):
    class_folders(tmp_path / "images", {"train": 12})
    (tmp_path / "data.yaml").write_text("train: images/train\nnames: [a]\n")
    (tmp_path / "labels/train").mkdir(parents=True)
    for i in range(12):
        (tmp_path / f"labels/train/{i:03d}.txt").write_text("0 0.5 0.5 0.4 0.4\n" if i >= 8 else "")
    source = upload(tmp_path, f"{s3.root}/source")
    for status, expected in [("published", ["GET"] * 8), ("unchanged", [])]:
        s3.requests.clear()
        assert build(source, f"{s3.root}/out").status == status
        assert [request.method for request in s3.requests if re.search(r"00[0-7]\.txt", request.path)] == expected


@pytest.mark.slow
def test_worker_processes_outlast_a_real_outage_of_two_minutes(s3, tmp_path):
    """It begins with the first request of a worker, which so has never had an answer from the bucket."""
    local = class_folders(tmp_path / "source", {"cat": 20, "dog": 20})
    source, output, began = upload(local, f"{s3.root}/photos"), f"{s3.root}/out", []

    def outage(request):
        if request.method == "HEAD" and request.path.rstrip("/") == f"/{s3.bucket}":
            began.append(time.monotonic())  # a process connects, and the first is the command itself
        if began[1:] and (elapsed := time.monotonic() - began[1]) < 120:
            return "dropped" if elapsed < 60 else 503
        return None

    s3.fault = outage
    done = command("build", source, output, "--workers", 2)
    assert done.returncode == 0, done.stderr
    assert time.monotonic() - began[1] > 120 and "Trying again" in done.stderr
    build(local, tmp_path / "out")
    assert shards(output) == shard_bytes(tmp_path / "out")


@pytest.mark.slow
def test_sigterm_ends_a_build_that_waits_for_a_bucket(s3, tmp_path):
    source = upload(class_folders(tmp_path / "source", {"cat": 4, "dog": 4}), f"{s3.root}/photos")
    s3.fault = lambda request: 503 if request.method == "GET" and request.path.endswith(".png") else None
    line = [sys.executable, "-m", "shardwright", "build", source, tmp_path / "out", "--workers", "1"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        assert any("Trying again" in said for said in process.stderr)
        process.terminate()
        assert process.wait(timeout=90) == 143
