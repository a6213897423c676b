"""The same input gives the same bytes, however it is run."""

import gc
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from shardwright import Dataset, ShardwrightError, storage
from shardwright.planning import order
from shardwright.stages.prepare import staging
from shardwright.stages.write import writing
from shardwright.transforms import WriteDataset
from shardwright.transforms.operations import routing
from support.builds import build, class_folders, index, noise, records, shard_bytes

OPTIONS = {"size": 8, "split": "train=0.7,test=0.3", "balance": 20, "dedupe": True}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("reference")
    class_folders(root / "in", {"a": 140, "b": 12, "c": 30})
    for i in range(5):
        shutil.copy(root / "in/a/000.png", root / f"in/a/copy{i}.png")
    build(root / "in", root / "out", **OPTIONS)
    return root


@pytest.mark.parametrize(
    "how",
    [{"workers": 2}, {"beam_options": ["--runner=DirectRunner"]}, {"beam_options": ["--direct_num_workers=2"]}],
    ids=str,
)
def test_workers_runner_and_folder_decide_nothing(built, tmp_path, how):
    build(shutil.copytree(built / "in", tmp_path / "elsewhere"), tmp_path / "out", **OPTIONS, **how)
    assert shard_bytes(tmp_path / "out") == shard_bytes(built / "out")
    first, second = Dataset.open(built / "out"), Dataset.open(tmp_path / "out")
    assert (first.fingerprint, first.mean, first.std) == (second.fingerprint, second.mean, second.std)


def test_partitions_buckets_and_windows_decide_nothing(built, tmp_path, monkeypatch):
    monkeypatch.setattr(routing, "PARTITION_ROWS", 40)
    monkeypatch.setattr(order, "RANGE_RECORDS", 13)
    monkeypatch.setattr(staging, "STAGING_BYTES", 5000)
    monkeypatch.setattr(writing, "WINDOW_BYTES", 1000)
    build(built / "in", tmp_path, **OPTIONS)
    assert len(list(tmp_path.glob("versions/*/index/rows-*"))) == 6
    assert shard_bytes(tmp_path) == shard_bytes(built / "out")
    assert build(built / "in", tmp_path, **OPTIONS).status == "unchanged"


def test_no_finished_step_keeps_its_rows(built, tmp_path, monkeypatch):
    def tables_of_rows():
        gc.collect()
        return sum(type(o) is pa.Table and "key" in o.column_names for o in gc.get_referents(*gc.get_objects()))

    def at_the_end(path):
        alive.append(tables_of_rows())
        delete_tree(path)

    alive, delete_tree = [tables_of_rows()], storage.delete_tree
    monkeypatch.setattr(storage, "delete_tree", at_the_end)
    build(built / "in", tmp_path, **OPTIONS)
    assert alive[1] <= alive[0]


def test_another_seed_gives_another_order(built, tmp_path):
    build(built / "in", tmp_path, seed=1, **OPTIONS)
    first, second = ([record["key"] for record in records(output)] for output in (built / "out", tmp_path))
    assert len(first) == len(second) == 60 and sum(a == b for a, b in zip(first, second, strict=True)) < 6


def test_a_script_needs_no_main_guard_and_a_build_loads_no_tensorflow(built, tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, shardwright\n"
        "assert not {'apache_beam', 'tensorflow'} & set(sys.modules)\n"
        "print(shardwright.build(*sys.argv[1:], workers=2).status, 'tensorflow' in sys.modules)\n"
    )
    line = [sys.executable, tmp_path / "script.py", built / "in", tmp_path / "out"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("published False\n", "")


def write_dataset(elements, output, **options):
    with beam.Pipeline(options=PipelineOptions(["--runner=FnApiRunner"])) as pipeline:
        _ = pipeline | beam.Create(elements) | WriteDataset(output, **options)


def test_write_dataset_gives_the_bytes_of_a_build_and_keeps_splits(built, tmp_path):
    files = sorted((built / "in").glob("*/*"))
    elements = [(f"{path.parent.name}/{path.name}", path.parent.name, path.read_bytes()) for path in files]
    write_dataset(elements, tmp_path, **OPTIONS)
    assert shard_bytes(tmp_path) == shard_bytes(built / "out")

    write_dataset([(f"new/{key}", label, data) for key, label, data in elements], tmp_path, seed=5, **OPTIONS)
    before, after = index(tmp_path, 1), index(tmp_path, 2)
    assert {f"new/{key}": row["split"] for key, row in before.items()} == {k: row["split"] for k, row in after.items()}


def test_write_dataset_keeps_label_numbers_and_arrays(tmp_path):
    elements = [(f"k{i}", label, noise(str(i)).astype(">i2")) for i, label in enumerate([3, np.int64(0), None])]
    write_dataset(elements, tmp_path)
    assert Dataset.open(tmp_path).classes == ["0", "1", "2", "3"]
    found = {record["key"]: (record["label"], record["data"]) for record in records(tmp_path)}
    assert found == {f"k{i}": (label, noise(str(i)).astype("<i2").tobytes()) for i, label in enumerate([3, 0, -1])}


@pytest.mark.parametrize(
    ("elements", "message"),
    [
        ([("k", "a", noise("1")), ("k", "b", noise("2"))], "Two inputs have the key 'k'"),
        ([("k", "a", "x.png")], "str"),
    ],
)
def test_write_dataset_refuses_bad_elements(tmp_path, elements, message):
    with pytest.raises(ShardwrightError, match=message):
        write_dataset(elements, tmp_path)
    assert not (tmp_path / "releases").exists()


def test_the_example_pipeline(tmp_path):
    runpy.run_path(Path(__file__).parents[2] / "examples/own_pipeline.py")["main"](str(tmp_path))
    dataset = Dataset.open(tmp_path)
    assert (dataset.classes, dataset.shape) == (["lying", "upright"], (32, 32, 1))
    assert (dataset.class_counts("train"), dataset.class_counts("test")) == ([120, 120], [30, 10])


def test_reading_the_index_leaves_no_thread_to_abort_the_exit(built):
    script = """
import sys, psutil, pyarrow
from shardwright.format import indexes
pyarrow.array([0])
before = psutil.Process().num_threads()
print(len(indexes.read(sys.argv[1])) > 0, psutil.Process().num_threads() - before)
"""
    file = next(built.glob("out/versions/*/index/*.parquet"))
    assert subprocess.check_output([sys.executable, "-c", script, file], text=True).split() == ["True", "0"]
