"""`Dataset.record`, `records`, `sampler` and `index`."""

import csv
import io
import itertools
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from shardwright import Dataset, ShardwrightError
from shardwright.cli.describe import index
from support import builds
from support.reader import cluster, encoded, images, numbered, publish
from support.scale import moto, s3  # noqa: F401

RELEASED = Path(__file__).parents[1] / "fixtures/format-1"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("built")
    source = builds.class_folders(root / "in", {"train/cat": 6, "train/dog": 2, "test/cat": 2, "test/dog": 1})
    (source / "train/cat/bad.png").write_bytes(b"no image")
    builds.build(source, root / "out", balance="oversample", max_rejected=0.5)
    return Dataset.open(root / "out", 1)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return publish(tmp_path_factory.mktemp("plain"), numbered(50))


def test_a_sampler_in_the_wrong_argument_of_a_data_loader_is_named(built):
    with pytest.raises(TypeError, match="as batch_sampler="):
        built.records().__getitems__([next(iter(built.sampler(batch_size=2)))])


def test_every_key_gives_its_source_image_copies_included(built):
    records = built.records(["test", "train"])
    assert [r["key"] for r in records] == [r["key"] for s in ("test", "train") for r in builds.records(built.path, s)]
    assert len(records) == 15
    for record in records:
        for found in (record, built.record(record["key"]), built.record(record["key"].encode())):
            np.testing.assert_array_equal(found["data"], builds.noise(record["key"].partition("//")[0]))
            assert (found["key"], built.classes[found["label"]]) == (record["key"], record["key"].split("/")[1])
            assert found["data"].flags.writeable


def test_a_key_without_a_record_is_told_why(built):
    with pytest.raises(ShardwrightError, match=r"fate is rejected \(.+\)"):
        built.record("train/cat/bad.png")
    for key in ("nothing", "train/cat/000.png//2", "train/dog/000.png//1"):
        with pytest.raises(ShardwrightError, match="has no key"):
            built.record(key)
    with pytest.raises(ShardwrightError, match="by number"):
        built.record(3)


def test_only_the_first_look_up_reads_the_index(built, tmp_path):
    data = Dataset.open(shutil.copytree(built.path, tmp_path / "copy"))
    data.record("test/cat/000.png")
    shutil.rmtree(next(tmp_path.glob("copy/versions/*/index")))
    assert Dataset.open(data.path).record("train/dog/001.png")["label"] == 1
    with pytest.raises(ShardwrightError, match="Restore it"):
        data.index()


def test_the_index_has_the_commands_columns_and_rows(built):
    printed = list(csv.DictReader(io.StringIO(CliRunner().invoke(index, [built.path]).output)))
    table = [{k: "" if v is None else str(v) for k, v in row.items()} for row in built.index().to_pylist()]
    assert len(table) == 12
    assert table == sorted(printed, key=lambda row: row["key"])


def test_a_released_dataset_reads_as_load_reads_it():
    data = Dataset.open(RELEASED)
    records = data.records()
    np.testing.assert_array_equal([r["data"] for r in records], images(data, batch_size=4, scale="none"))
    np.testing.assert_array_equal(data.record(records[-1]["key"])["data"], records[-1]["data"])


@pytest.mark.parametrize(("format", "channels", "dtype"), [("JPEG", 3, "uint8"), ("PNG", 1, "uint16")])
def test_encoded_images_and_kept_columns_are_what_load_gives(tmp_path, format, channels, dtype):
    files = [encoded(pixels.astype(dtype), format) for pixels in numbered(2, (24, 16, channels))]
    stored = {"shape": (None, None, channels), "dtype": dtype, "encoding": format.lower()}
    features = {"age": "int64", "site": "string"}
    data = publish(tmp_path, files, extras=[{"age": 7, "site": "é"}, {}], features=features, **stored)
    records = list(data.records())
    np.testing.assert_array_equal([r["data"] for r in records], images(data, batch_size=1, scale="none"))
    assert [(r["age"], r["site"], r["data"].dtype) for r in records] == [(7, "é", dtype), (-1, "", dtype)]


def key_of(record):
    return int(record["key"])


def test_records_behave_as_a_sequence_and_pickle(plain):
    records = pickle.loads(pickle.dumps(plain.records(transform=key_of)))
    assert (list(records), records[-1], records[np.int64(17)], records[40:10:-10]) == (
        [*range(50)],
        49,
        17,
        [40, 30, 20],
    )
    assert records.__getitems__([30, 2, 30]) == [30, 2, 30]
    with pytest.raises(IndexError):
        records[50]


@pytest.mark.parametrize("pattern", ["train/00000.tfrecord", "offsets/train-00000"])
def test_any_damaged_byte_is_refused_with_its_file(tmp_path, pattern):
    data = publish(tmp_path, numbered(2), shards=1)
    (path,) = tmp_path.glob(f"versions/*/{pattern}")
    good = path.read_bytes()
    for at in range(len(good)):
        path.write_bytes(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
        with pytest.raises(ShardwrightError, match=r"00000.*Restore it"):
            list(data.records())
    records = data.records()
    path.unlink()
    with pytest.raises(ShardwrightError, match="is missing"):
        records[0]


@pytest.mark.filterwarnings("ignore:An epoch's last batch")
@pytest.mark.parametrize("remainder", ["keep", "pad", "drop"])
def test_each_rank_gets_the_batches_of_loads_replica(plain, remainder):
    options = {"batch_size": 6, "shuffle": True, "seed": 3, "epochs": 2, "start_step": 2, "remainder": remainder}
    steps, records = cluster(plain, 1, 3, **options), plain.records()
    for rank in range(3):
        sampler = pickle.loads(pickle.dumps(plain.sampler(rank=rank, world_size=3, **options)))
        assert len(sampler) == len(steps)
        for numbers, step in zip(sampler, steps, strict=True):
            batch = records.__getitems__(pickle.loads(pickle.dumps(numbers)))
            assert [r["key"].encode() for r in batch] == step[rank]["key"].tolist()
            assert [r["weight"] for r in batch if "weight" in r] == list(step[rank].get("weight", []))


@pytest.mark.filterwarnings("ignore:An epoch's last batch")
def test_every_record_once_an_epoch_and_resuming_at_any_step_on_any_world(plain):
    options = {"batch_size": 4, "shuffle": True, "epochs": 2}
    whole = list(plain.sampler(**options))
    first, second = (list(itertools.chain(*half)) for half in (whole[:13], whole[13:]))
    assert first != second
    assert sorted(first) == sorted(second) == [*range(50)]
    assert list(itertools.islice(plain.sampler(**options | {"epochs": None}), 26)) == whole
    for step, world in itertools.product(range(27), (2, 4)):
        ranks = [plain.sampler(start_step=step, rank=rank, world_size=world, **options) for rank in range(world)]
        assert [list(itertools.chain(*parts)) for parts in zip(*ranks, strict=True)] == whole[step:]


def test_a_last_batch_smaller_than_the_world_is_announced(plain):
    with pytest.warns(UserWarning, match="2 records for 4 ranks"):
        assert [list(plain.sampler(batch_size=4, rank=r, world_size=4))[-1] for r in range(4)] == [[], [48], [], [49]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"world_size": 3}, "multiple of 3"),
        ({"world_size": 2, "rank": 2}, "rank=2"),
        ({"shuffle": True}, "needs epochs"),
        ({"start_step": 14}, "past the end"),
        ({"start_step": 1}, "version=1"),
        ({"world_size": 2}, "version=1"),
    ],
)
def test_a_sampler_refuses(plain, options, message):
    with pytest.raises(ShardwrightError, match=message):
        Dataset.open(plain.path).sampler(batch_size=4, **options)


WORKERS = """
import multiprocessing, operator, sys
import shardwright
data = shardwright.Dataset.open(sys.argv[1])
records = data.records(transform=operator.itemgetter("key"))
batches = list(data.sampler(batch_size=5, shuffle=True, epochs=1))
expected = [records.__getitems__(batch) for batch in batches]
assert data.record(records[0])["key"] in data.index()["key"].to_pylist()
for method in ("fork", "spawn"):
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map_async(records.__getitems__, batches).get(40) == expected
        assert pool.apply_async(data.record, [records[1]]).get(40)["key"] == records[1]
assert records.__getitems__(batches[0]) == expected[0]
print(sum(map(len, expected)), *{"tensorflow", "apache_beam", "torch"} & set(sys.modules))
"""


def in_workers(path):
    done = subprocess.run([sys.executable, "-c", WORKERS, path], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_forked_and_spawned_workers_read_without_tensorflow_or_beam(built):
    assert in_workers(built.path) == "12"


@pytest.mark.slow
def test_workers_read_from_a_bucket_that_their_parent_has_used(built, s3):  # noqa: F811
    from shardwright import storage

    for entry in storage.walk(built.path):
        storage.write(f"{s3.root}/out{entry.path.removeprefix(built.path)}", storage.read(entry.path))
    assert in_workers(f"{s3.root}/out") == "12"
