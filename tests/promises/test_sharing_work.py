"""Work that is shared among processes, or done for many images at once, gives the same dataset."""

import os
import shutil
import threading

import loky
import numpy as np
import pyarrow as pa
import pytest

from shardwright import Dataset, ShardwrightError, storage
from shardwright.options.image import ImageOptions
from shardwright.pipelines.running import local
from shardwright.planning import order
from shardwright.sources import limits
from shardwright.sources.base import Unread
from shardwright.sources.files import archives
from shardwright.stages.prepare import batch, decoding
from shardwright.stages.run import ranges
from shardwright.transforms.operations import engine, routing
from support.builds import build, class_folders, index, shard_bytes

_PLACES = ("store", "stamp", "modified")


def described(output):
    return {key: {name: row[name] for name in row if name not in _PLACES} for key, row in index(output).items()}


def noting(monkeypatch, module, name):
    """Makes a function note the arguments and the thread of each call in this process."""
    calls, function = [], getattr(module, name)

    def noted(*arguments):
        calls.append((arguments, threading.current_thread()))
        return function(*arguments)

    monkeypatch.setattr(module, name, noted)
    return calls


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    root = tmp_path_factory.mktemp("packed")
    class_folders(root / "in", {"a": 50, "b": 20})
    (root / "in/a/007.png").write_bytes(b"not an image")
    shutil.copy(root / "in/a/001.png", root / "in/a/copy.png")
    shutil.make_archive(root / "photos", "gztar", root / "in")
    build(root / "photos.tar.gz", root / "out", split="train=0.7,test=0.3")
    return root


def test_one_reader_hands_a_compressed_archive_to_the_workers(packed, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_FILES", 16)
    archives._OPENED.clear()  # the fixture's build may have left its listing
    listings, readings = (noting(monkeypatch, archives, name) for name in ("tar_members", "tar_contents"))
    tasks = noting(monkeypatch, loky.ProcessPoolExecutor, "submit")
    build(packed / "photos.tar.gz", tmp_path, split="train=0.7,test=0.3", workers=2)
    assert (len(listings), len(readings)) == (1, 1)
    portions = [call[3] for call, _ in tasks if len(call) > 3 and decoding.decode in getattr(call[2], "args", ())]
    assert [len(contents) for _, contents in portions] == [16, 16, 16, 16, 7]
    assert shard_bytes(tmp_path) == shard_bytes(packed / "out")
    assert described(tmp_path) == described(packed / "out")


@pytest.fixture
def all_in_workers(monkeypatch):
    """Every step on a table goes to a worker process. Gives the modules that the workers have loaded."""
    monkeypatch.setattr(local, "LARGE_ROWS", 1)
    monkeypatch.setattr(routing, "PARTITION_ROWS", 30)
    modules, shutdown = set(), loky.ProcessPoolExecutor.shutdown

    def last_asked(pool, **how):
        asking = "__import__('time').sleep(0.1) or set(__import__('sys').modules)"  # long enough to reach both
        modules.update(*pool.map(eval, [asking] * 2))
        shutdown(pool, **how)

    monkeypatch.setattr(loky.ProcessPoolExecutor, "shutdown", last_asked)
    return modules


def test_workers_that_do_all_steps_decide_nothing_and_never_load_beam(packed, tmp_path, all_in_workers, monkeypatch):
    placed = noting(monkeypatch, order, "place")
    build(packed / "photos.tar.gz", tmp_path, split="train=0.7,test=0.3", workers=2)
    assert not placed
    assert shard_bytes(tmp_path) == shard_bytes(packed / "out")
    found, expected = (Dataset.open(root).findings().to_pylist() for root in (tmp_path, packed / "out"))
    assert sorted(found, key=str) == sorted(expected, key=str)

    changed = {"dedupe": True, "drop": "near_leak,quality", "sample": 0.9, "keep_shards": True, "exclude": "a/002.png"}
    rebuilt = build(packed / "photos.tar.gz", tmp_path, split="train=0.7,test=0.3", workers=2, **changed)
    assert (rebuilt.status, rebuilt.decoded) == ("published", 0)
    assert "shardwright.planning.recall.decision" in all_in_workers and "apache_beam" not in all_in_workers
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("streams")]


def test_an_error_in_a_workers_step_keeps_its_message(tmp_path, all_in_workers):
    class_folders(tmp_path / "in", {"a": 3})
    with pytest.raises(ShardwrightError, match=r"^--group-by '\(x\)' finds no group in the key 'a/000.png'"):
        build(tmp_path / "in", tmp_path / "out", split="train=0.7,test=0.3", group_by="(x)", workers=2)


@pytest.mark.parametrize("color", [None, "rgb"])
@pytest.mark.parametrize("dtype", ["u1", "<u2", ">i2", "f4"])
def test_arrays_in_runs_are_prepared_as_they_are_alone(dtype, color):
    random, options = np.random.default_rng(0), ImageOptions(color=color, max_pixels=40)
    shapes = [(4, 5, 1)] * 9 + [(5, 4, 1)] * 3 + [(9, 9, 1)] * 2 + [(5, 4, 3)] * 4
    contents = [random.integers(0, 200, shape).astype(dtype) for shape in shapes]
    contents[2][-1], contents[3] = 0, np.asfortranarray(contents[3])
    contents[5:5] = [Unread("deferred", "changed"), b"no image"]
    together, alone = batch.Batch(options), batch.Batch(options)
    runs = list(batch.runs([contents], options, 10**6))
    assert list(map(len, runs)) == [5, 1, 1, 4, 3, 2, 4]
    for run in runs:
        together.add(run)
    for content in contents:
        alone.add([content])
    stack, single = batch.Batch(options), batch.Batch(options)
    for run in batch.runs([np.array(contents[:5], dtype)], options, 2 * contents[0].nbytes):
        stack.add(run)
    for content in contents[:5]:
        single.add([content])
    assert stack.payloads == single.payloads and stack.columns().equals(single.columns())
    assert together.payloads == alone.payloads and together.size == sum(map(len, alone.payloads))
    assert together.columns().equals(alone.columns())
    assert together.columns()["payload_number"].to_pylist() == [
        *range(5),
        None,
        None,
        *range(5, 12),
        None,
        None,
        *range(12, 16),
    ]


def test_ranges_that_are_joined_read_as_they_do_alone(tmp_path):
    random = np.random.default_rng(0)
    for name in "ab":
        (tmp_path / name).write_bytes(random.bytes(30_000))
    files, starts = random.choice(["a", "b", "gone"], 600).tolist(), random.integers(0, 31_000, 600).tolist()
    lengths = random.choice([1, 40, 300, 5000], 600).tolist()
    found = ranges.read(str(tmp_path), *(pa.chunked_array([c[:9], c[9:]]) for c in (files, starts, lengths)))
    wanted = zip(files, starts, lengths, strict=True)
    assert found == [storage.read_ranges([(str(tmp_path / name), *rest)])[0] for name, *rest in wanted]


def test_the_workers_keep_how_the_user_has_set_up_memory(monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.hugetlb=0")
    monkeypatch.delenv("ARROW_DEFAULT_MEMORY_POOL", raising=False)
    with local.engine(2):
        found = engine.current().processes.executor.map(os.getenv, ["GLIBC_TUNABLES", "ARROW_DEFAULT_MEMORY_POOL"])
        assert list(found) == ["glibc.malloc.hugetlb=0", "system"]
