"""A held-out split that nobody has annotated differs from images with nothing in them, when stored and when read."""

import contextlib
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import shardwright
from shardwright import cli
from shardwright.stages.annotate import unlabelled
from support.builds import build, class_folders, noise
from support.images import encoded

pytestmark = pytest.mark.rebuilds


def stored(output, feature, version=None):
    data = shardwright.Dataset.open(output, version)
    return {record["key"]: record[feature].tolist() for record in data.records(list(data.counts))}


def targets(output, split, **options):
    return next(shardwright.load(output, split, batch_size=9, **options).as_numpy_iterator())[1]


def check_commands(output, tmp_path):
    for name, *flags in (["verify"], ["validate"], ["show", "--split", "test"]):
        with contextlib.chdir(tmp_path):  # where the report and the sheet are written
            result = CliRunner().invoke(cli.shardwright, [name, str(output), *flags])
        assert result.exit_code == 0, result.output


def test_several_labels_from_a_table_until_the_split_gets_one(tmp_path):
    source, output = class_folders(tmp_path / "in", {"train": 3, "test": 2}), tmp_path / "out"
    table, rows = tmp_path / "tags.csv", "file,tags\ntrain/000.png,ash|oak\ntrain/001.png,\ntrain/002.png,oak\n"
    options = {"labels": table, "multi_label": "|", "keep_shards": True, "shards": 2}
    train = {"train/000.png": [0, 1], "train/001.png": [], "train/002.png": [1]}
    table.write_text(rows)
    build(source, output, **options)
    assert stored(output, "labels") == train | {"test/000.png": [-1], "test/001.png": [-1]}
    hot = targets(output, ["train", "test"])
    assert sorted(hot[:3].tolist()) == [[0, 0], [0, 1], [1, 1]] and np.isnan(hot[3:]).all()
    check_commands(output, tmp_path)
    assert build(source, output, **options).status == "unchanged"

    table.write_text(rows + "test/000.png,ash\ntest/001.png,\n")
    build(source, output, **options)
    assert stored(output, "labels") == train | {"test/000.png": [0], "test/001.png": []}


def test_several_labels_in_a_container_with_a_staged_annotation_that_is_lost(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    for split, cells in {"train": [[0, 1], None], "validation": [[1], []], "test": [None, [-1], []]}.items():
        images = [encoded(noise(f"{split}{row}")) for row in range(len(cells))]
        table = pa.table({"image": images, "labels": pa.array(cells, pa.list_(pa.int64()))})
        pq.write_table(table, tmp_path / f"in/{split}.parquet")
    mark = unlabelled.mark

    def losing(*arguments):
        marked = mark(*arguments)
        for file in set(marked["attached_store"].to_pylist()):
            (tmp_path / "out" / file).write_bytes(b"")
        return marked

    monkeypatch.setattr(unlabelled, "mark", losing)
    build(tmp_path / "in", tmp_path / "out")
    found = stored(tmp_path / "out", "labels")
    assert [found[key] for key in sorted(found)] == [[-1], [-1], [-1], [0, 1], [], [1], []]


def test_boxes_from_a_coco_file_without_annotations_and_from_their_own_shards(tmp_path):
    source, output = class_folders(tmp_path / "in", {"train": 2, "test": 1}), tmp_path / "out"
    box = {"id": 1, "image_id": 0, "category_id": 1, "bbox": [0, 0, 6, 5]}
    for split, count, objects in (("train", 2, [box]), ("test", 1, [])):
        images = [{"id": n, "file_name": f"{split}/{n:03d}.png"} for n in range(count)]
        document = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "cat"}]}
        (source / f"{split}.json").write_text(json.dumps(document))
    with pytest.raises(shardwright.ShardwrightError, match="pool the source's test split into train"):
        build(source, output, split="train=0.5,validation=0.5", resplit=True)
    assert "test split has a label, so it is stored as unlabelled" in str(build(source, output, instance_masks=True))
    assert stored(output, "box_labels") == {"train/000.png": [0], "train/001.png": [], "test/000.png": [-1]}
    record = shardwright.Dataset.open(output).record("test/000.png")
    assert (record["boxes"].tolist(), record["box_ignore"].tolist()) == ([[0, 0, 1, 1]], [1])
    assert record["box_masks"].shape == (1, 10, 12) and record["box_masks"].all()
    found = targets(output, ["train", "test"])
    assert sorted(found["boxes"][:2, 0].tolist()) == [[-1] * 4, [0, 0, 5, 6]]
    assert np.isnan(found["boxes"][2]).all() and found["labels"][2].tolist() == [-1]
    check_commands(output, tmp_path)

    build(next(output.glob("versions/*")), tmp_path / "again", format="tfrecord")
    assert sorted(stored(tmp_path / "again", "box_labels").values()) == [[], [-1], [0]]
