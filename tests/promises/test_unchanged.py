"""A rebuild that is given what the last run was given plans nothing, and any other finds what has changed."""

import os
import shutil
import time

import numpy as np
import pytest

import shardwright
from shardwright import Dataset
from shardwright.history import runs
from shardwright.pipelines.running import runners
from shardwright.stages.start import unchanged
from support import boxes
from support.builds import build, class_folders, index, noise, save, shard_bytes
from support.history import run_json

LONG_AGO = time.time() - 3600


def aged(folder):
    """Its new files get one old date, so that only their change times can tell an edit."""
    for path in folder.rglob("*"):
        if path.is_file() and path.stat().st_mtime > LONG_AGO + 1:
            os.utime(path, (LONG_AGO, LONG_AGO))
    return folder


def folders(root):
    return aged(class_folders(root, {"a": 6, "b": 6}))


def table(root):
    for i in range(8):
        save(root / f"{i:03d}.png", noise(str(i)))
    (root / "metadata.csv").write_text("file_name,label\n" + "".join(f"{i:03d}.png,{'ab'[i % 2]}\n" for i in range(8)))
    return aged(root)


def arrays(root):
    root.mkdir()
    np.save(root / "x_train.npy", np.array([noise(str(i)) for i in range(8)]))
    np.save(root / "y_train.npy", np.arange(8) % 2)
    return aged(root)


def label_map(first):
    return "".join(f"item {{ id: {at} name: '{name}' }}\n" for at, name in enumerate([*boxes.CLASSES, "fox"], first))


def yolo(root):
    return aged(boxes.write(root, boxes.yolo()))


@pytest.fixture
def graphs(monkeypatch):
    """Counts the graphs that are run."""
    ran, run = [], runners.run
    monkeypatch.setattr(runners, "run", lambda *arguments: ran.append(1) or run(*arguments))
    return ran


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def move_a_box(root):
    path = next(path for path in sorted(root.rglob("labels/**/*.txt")) if path.read_text().strip())
    path.write_text(path.read_text() + f"\n{path.read_text().split()[0]} 0.5 0.5 0.25 0.25\n")


CHANGES = {
    "edited image": (folders, lambda root: save(root / "b/005.png", noise("other"))),
    "new image": (folders, lambda root: save(root / "b/999.png", noise("other"))),
    "deleted image": (folders, lambda root: (root / "b/005.png").unlink()),
    "edited row": (table, lambda root: replace_text(root / "metadata.csv", "007.png,b", "007.png,a")),
    "edited labels of arrays": (arrays, lambda root: np.save(root / "y_train.npy", [1, 1, 0, 1, 0, 1, 0, 1])),
    "edited box": (yolo, move_a_box),
}


@pytest.mark.parametrize(("make", "change"), CHANGES.values(), ids=CHANGES)
def test_only_a_change_runs_the_graph(tmp_path, graphs, make, change):
    source, output = make(tmp_path / "in"), tmp_path / "out"
    first = build(source, output)
    if any(anomaly.kind == "layout" for anomaly in first.anomalies):  # only a second run shows that it lasts
        build(source, output)
    graphs.clear()
    for again in (build(source, output), build(source, output)):
        assert (again.status, again.version, again.decoded) == ("unchanged", 1, 0)
        assert (again.fates, again.splits, again.report) == (first.fates, first.splits, first.report)
    assert not graphs
    assert [run.status for run in runs.read(str(output))][-2:] == ["unchanged"] * 2

    change(source)
    assert build(aged(source), output, accept="label_change").status == "published"


def test_the_result_is_the_one_that_the_graph_gives(tmp_path, graphs):
    source, output = folders(tmp_path / "in"), tmp_path / "out"
    shutil.copy2(source / "a/000.png", source / "a/copy.png")
    build(source, output, split="train=0.7,test=0.3")
    quick = build(source, output, split="train=0.7,test=0.3")
    for seal in output.glob("runs/*/seal.json"):
        seal.write_text("{")
    assert quick == build(source, output, split="train=0.7,test=0.3")
    assert len(graphs) == 2 and "duplicate" in {anomaly.kind for anomaly in quick.anomalies}


def test_prune_removes_old_seals_and_keeps_the_one_that_is_needed(tmp_path, graphs):
    source, output = folders(tmp_path / "in"), tmp_path / "out"
    for _ in range(4):
        build(source, output)
    assert run_json("prune", output, "--keep", 1, "--older-than", 0)["foreign"] == []
    assert len(list(output.glob("runs/*/seal.json"))) < 4
    assert (build(source, output).status, len(graphs)) == ("unchanged", 1)


def test_an_edited_correction_is_seen_though_the_containers_are_the_same(tmp_path):
    source, output, listed = arrays(tmp_path / "in"), tmp_path / "out", tmp_path / "listed.txt"
    listed.write_text("x_train.npy:0\n")
    assert build(source, output, exclude_from=listed).written == 7
    listed.write_text("x_train.npy:1\n")
    build(source, output, exclude_from=listed, accept="corrections")
    assert [key for key, row in index(output).items() if row["fate"] == "excluded"] == ["x_train.npy:1"]


def test_an_excluded_image_that_was_edited_is_still_followed(tmp_path, graphs):
    source, output, listed = folders(tmp_path / "in"), tmp_path / "out", tmp_path / "listed.txt"
    listed.write_text("a/000.png\n")
    assert [build(source, output, exclude_from=listed).written for _ in range(2)] == [11, 11] and len(graphs) == 1
    save(source / "a/000.png", noise("edited"))
    assert build(aged(source), output, exclude_from=listed).status == "published"
    (source / "a/000.png").rename(source / "a/renamed.png")
    assert build(source, output, exclude_from=listed).written == 11


def test_a_file_that_only_opening_reads_is_watched(tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    numbered = [boxes.detection_example(stem, texts=False) for stem in boxes.BOXES]
    boxes.write(source, {"train.record": boxes.framed(numbered), "label_map.pbtxt": label_map(0)})
    build(source, output)
    assert build(source, output).status == "unchanged" and list(output.glob("runs/*/seal.json"))
    boxes.write(source, {"label_map.pbtxt": label_map(1)})
    assert build(source, output).status == "blocked"  # a class has lost all its boxes to another


def test_a_copied_dataset_runs_the_graph_once_and_a_replaced_index_again(tmp_path, graphs):
    source, output = folders(tmp_path / "in"), tmp_path / "copy"
    build(source, tmp_path / "out")
    shutil.copytree(tmp_path / "out", output, copy_function=shutil.copyfile)
    assert [build(source, output).status for _ in range(2)] == ["unchanged"] * 2 and len(graphs) == 2

    file = next(output.glob("versions/*/index/train*"))
    before = file.stat()
    file.write_bytes(bytes(before.st_size))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(shardwright.ShardwrightError, match="index cannot be read"):
        build(source, output)


def test_other_options_other_code_and_a_damaged_version_run_the_graph(tmp_path, graphs, monkeypatch):
    source, output = folders(tmp_path / "in"), tmp_path / "out"
    build(source, output)
    assert build(source, output, seed=1).version == 2
    whole = shard_bytes(output)

    with open(Dataset.open(output).files("train")[0], "r+b") as shard:
        shard.write(b"damage")
    assert build(source, output, seed=1).version == 3
    assert shard_bytes(output) == whole

    graphs.clear()
    monkeypatch.setattr(unchanged, "_own_code", lambda: "upgraded")
    assert [build(source, output, seed=1).status for _ in range(2)] == ["unchanged"] * 2
    assert len(graphs) == 1


@pytest.mark.parametrize("make", [folders, arrays])
def test_a_run_that_left_young_files_to_the_next_is_not_repeated(tmp_path, monkeypatch, make):
    source, output = make(tmp_path / "in"), tmp_path / "out"
    young = [source / "a/000.png"] if make is folders else [source / "x_test.npy", source / "y_test.npy"]
    if make is arrays:
        np.save(young[0], np.array([noise("new")]))
        np.save(young[1], [1])
    for path in young:
        os.utime(path, (time.time() - 60,) * 2)
    assert build(source, output, min_age="10m").fates["deferred"] == 1
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 1200)
    later = shardwright.build(source, output, min_age="10m", workers=1)
    assert (later.status, later.fates["deferred"]) == ("published", 0)


def test_files_that_may_still_change_under_their_stamps_leave_no_seal(tmp_path):
    source = folders(tmp_path / "in")
    os.utime(source / "a/000.png", (time.time() + 30,) * 2)
    build(source, tmp_path / "out")
    assert not list(tmp_path.glob("out/runs/*/seal.json"))


def test_a_job_that_is_only_translated_is_always_made():
    assert runners.only_translates(["--runner=DataflowRunner", "--template_location=gs://bucket/job"])
    assert not runners.only_translates(["--runner=FlinkRunner"])
