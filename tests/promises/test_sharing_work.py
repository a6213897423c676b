"""Work that is shared among threads and processes, or done for many images at once, gives the same dataset."""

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
from shardwright.transforms.operations import exchange, spool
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
    portions = [call[2] for call, _ in tasks if call[1] is decoding.decode]
    assert [len(portion.contents) for portion in portions] == [16, 16, 16, 16, 7]
    assert shard_bytes(tmp_path) == shard_bytes(packed / "out")
    assert described(tmp_path) == described(packed / "out")


def test_threads_decide_nothing_and_pass_errors_on(packed, tmp_path, monkeypatch):
    monkeypatch.setattr(local, "LARGE_ROWS", 1)
    monkeypatch.setattr(exchange, "PARTITION_ROWS", 10)
    monkeypatch.setattr(order, "RANGE_RECORDS", 9)
    monkeypatch.setattr(spool, "HELD_BYTES", 50_000)
    placed = noting(monkeypatch, order, "place")
    build(packed / "photos.tar.gz", tmp_path / "out", split="train=0.7,test=0.3", workers=2)
    assert placed and threading.current_thread() not in {thread for _, thread in placed}
    assert shard_bytes(tmp_path / "out") == shard_bytes(packed / "out")
    found, expected = (Dataset.open(root / "out").findings().to_pylist() for root in (tmp_path, packed))
    assert sorted(found, key=str) == sorted(expected, key=str)

    def refuse(*_):
        raise ShardwrightError("refused in a thread")

    monkeypatch.setattr(order, "place", refuse)
    with pytest.raises(ShardwrightError, match=r"^refused in a thread$"):
        build(packed / "photos.tar.gz", tmp_path / "refused", workers=2)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("tables")]


@pytest.mark.parametrize("color", [None, "rgb"])
@pytest.mark.parametrize("dtype", ["u1", "<u2", ">i2", "f4"])
def test_arrays_in_runs_are_prepared_as_they_are_alone(dtype, color):
    random, options = np.random.default_rng(0), ImageOptions(color=color, max_pixels=40)
    shapes = [(4, 5, 1)] * 9 + [(5, 4, 1)] * 3 + [(9, 9, 1)] * 2 + [(5, 4, 3)] * 4
    contents = [random.integers(0, 200, shape).astype(dtype) for shape in shapes]
    contents[2][-1], contents[3] = 0, np.asfortranarray(contents[3])
    contents[5:5] = [Unread("deferred", "changed"), b"no image"]
    together, alone = batch.Batch(options), batch.Batch(options)
    runs = list(batch.runs(contents, options, 10**6))
    assert list(map(len, runs)) == [5, 1, 1, 4, 3, 2, 4]
    for run in runs:
        together.add(run)
    for content in contents:
        alone.add([content])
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
