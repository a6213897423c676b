"""The main job, through the public interface."""

import gzip
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import shardwright
from shardwright import Dataset
from shardwright.dataset import unwrap
from shardwright.history.verify import problems
from shardwright.storage import disk
from support.builds import build, class_folders, index, noise, records, save, shard_bytes

ODD_NAMES = ["a b", "[x]", "50%", "#1", 'it\'s "q"', "кошка", "猫"]


def read_with_tensorflow(dataset, split):
    import tensorflow as tf

    features = {
        "data": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
        "key": tf.io.FixedLenFeature([], tf.string),
    }

    def parse(record):
        example = tf.io.parse_single_example(record, features)
        return example["key"], example["label"], tf.reshape(tf.io.decode_raw(example["data"], tf.uint8), dataset.shape)

    return next(tf.data.TFRecordDataset(dataset.files(split)).map(parse).batch(100_000).as_numpy_iterator())


def test_stock_tensorflow_reads_what_the_source_holds(tmp_path):
    source = class_folders(tmp_path / "in [1] %20", {name: 3 + i for i, name in enumerate(ODD_NAMES)})
    result = build(source, tmp_path / "out #[a]*", encoding="raw", balance="oversample")
    dataset = Dataset.open(tmp_path / "out #[a]*")
    assert (result.status, result.version, result.found, result.decoded, result.written) == ("published", 1, 42, 42, 63)
    assert sorted(dataset.classes) == sorted(ODD_NAMES) and dataset.class_counts() == [9] * 7

    keys, labels, images = read_with_tensorflow(dataset, "train")
    assert len(set(keys)) == 63 and b"a b/000.png//3" in keys
    for key, label, image in zip(keys, labels, images, strict=True):
        path = key.decode().partition("//")[0]
        assert dataset.classes[label] == path.partition("/")[0]
        np.testing.assert_array_equal(image, noise(path))
    np.testing.assert_allclose(dataset.mean, (images / 255).mean(axis=(0, 1, 2)), rtol=1e-12)
    np.testing.assert_allclose(dataset.std, (images / 255).std(axis=(0, 1, 2)), rtol=1e-12)
    assert list(problems(unwrap(dataset))) == []
    assert [path.name for path in (tmp_path / "out #[a]*").glob("runs/*/*")] == ["result.json"]


@pytest.mark.slow
def test_all_of_fashion_mnist(fashion_mnist, tmp_path):
    build(fashion_mnist, tmp_path)
    dataset = Dataset.open(tmp_path)
    assert dataset.counts == {"train": 60_000, "test": 10_000}
    assert (round(dataset.mean[0], 4), round(dataset.std[0], 4)) == (0.2860, 0.3530)
    for split, stem in (("train", "train"), ("test", "t10k")):
        pixels = gzip.decompress((fashion_mnist / f"{stem}-images-idx3-ubyte.gz").read_bytes())[16:]
        numbers = gzip.decompress((fashion_mnist / f"{stem}-labels-idx1-ubyte.gz").read_bytes())[8:]
        keys, labels, images = read_with_tensorflow(dataset, split)
        in_order = np.argsort([int(key.rpartition(b":")[2]) for key in keys])
        assert images[in_order].tobytes() == pixels
        assert labels[in_order].astype(np.uint8).tobytes() == numbers


def test_the_flowers(real_data, tmp_path):
    build(real_data / "flowers", tmp_path, size=126, split="train=0.8,validation=0.2", balance="undersample")
    counts = Dataset.open(tmp_path).class_counts()
    assert len(counts) == 5 and len(set(counts)) == 1 and counts[0] in (24, 25)
    fates = Counter(row["fate"] for key, row in index(tmp_path).items() if key.endswith(".jpg"))
    assert fates.keys() == {"written", "balanced_out"} and fates.total() == 392


def test_every_input_has_a_fate_and_balance_counts_what_is_left(tmp_path):
    source = class_folders(tmp_path / "in", {"2": 9, "10": 8, "rare": 2, "2/drafts": 2})
    (source / "10/000.png").write_bytes(b"<html>")
    (source / "10/.DS_Store").write_bytes(b"\0")
    shutil.copy(source / "10/001.png", source / "10/copy.png")
    save(source / "2/a[1].png", noise("listed"))
    (tmp_path / "list.txt").write_bytes(b"\xef\xbb\xbf2\\a[1].png\r\n\r\n10/002.png \r\n")
    options = {"exclude": "*/drafts", "exclude_from": tmp_path / "list.txt", "min_per_class": 3, "dedupe": True}
    result = build(source, tmp_path / "out", balance="undersample", **options)

    dataset, rows = Dataset.open(tmp_path / "out"), index(tmp_path / "out")
    assert (dataset.classes, dataset.class_counts()) == (["2", "10"], [6, 6])
    fates = {"written": 12, "rejected": 1, "skipped": 1, "excluded": 6, "duplicate": 1, "balanced_out": 3}
    assert Counter(row["fate"] for row in rows.values()) == fates and result.fates == {**fates, "deferred": 0}
    assert all(bool(row["reason"]) == (row["fate"] != "written") for row in rows.values())
    assert rows["10/copy.png"]["reason"] == "identical: to 10/001.png"
    assert {r["key"] for r in records(tmp_path / "out")} == {key for key, row in rows.items() if row["copies"]}


def test_split_divides_the_sources_train_and_keeps_groups(tmp_path):
    source = class_folders(tmp_path / "in", {f"training/{c}/p{c}{p}": 3 for c in "ab" for p in range(5)})
    class_folders(source, {"testing/a/pz0": 2})
    (tmp_path / "classes.txt").write_text("b\nunused\na\n")
    options = {"split": {"train": 0.8, "val": 0.2}, "group_by": r"/p(\w+)/", "classes": tmp_path / "classes.txt"}
    build(source, tmp_path / "out", shards=5, **options)
    dataset = Dataset.open(tmp_path / "out")
    assert dataset.classes == ["b", "unused", "a"]
    assert [dataset.class_counts(split) for split in ("train", "dev", "test")] == [[12, 0, 12], [3, 0, 3], [0, 0, 2]]
    assert len({(row["group"], row["split"]) for row in index(tmp_path / "out").values()}) == 11
    assert [len(dataset.files(split)) for split in dataset.counts] == [5, 5, 2]
    assert dataset.class_weights == {0: 1.0, 1: 0.0, 2: 1.0}


def test_split_by_class_and_the_warnings_of_the_plan(tmp_path):
    source = class_folders(tmp_path / "in", dict.fromkeys("abcde", 2))
    result = build(source, tmp_path / "out", split="train=0.6,test=0.39,val=0.01", split_by="class", balance=12)
    dataset = Dataset.open(tmp_path / "out")
    assert dataset.class_counts("train") == [12, 12, 12, 0, 0] and dataset.class_counts("test") == [0, 0, 0, 2, 2]
    said = {anomaly.kind: anomaly.message for anomaly in result.anomalies}
    assert "6 times" in said["balance"] and "leaves validation empty" in said["split"]


def test_too_many_rejects_block_and_accepting_them_decodes_nothing_again(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 3, "b": 3})
    (source / "a/000.png").write_bytes(b"")
    result = build(source, tmp_path / "out")
    assert (result.status, result.version, result.rejected) == ("blocked", None, 1)
    assert Path(result.report).is_file() and not (tmp_path / "out/versions").exists()
    result = build(source, tmp_path / "out", max_rejected=0.2)
    assert (result.status, result.decoded, result.written) == ("published", 0, 5)


def test_an_io_error_fails_the_job(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 20})

    def failing(paths):
        raise OSError(5, "Input/output error")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(shardwright.BuildFailure, match="Input/output error"):
        patch.setattr(disk, "read_many", failing)
        build(source, tmp_path / "out", max_rejected=1)
    assert not (tmp_path / "out/releases").exists()


def test_the_order_is_pinned(tmp_path):
    """Shard bytes may change between releases, but not by accident."""
    build(class_folders(tmp_path / "in", {"a": 4, "b": 2}), tmp_path / "out")
    pinned = ["a/001", "b/001", "a/000", "b/000", "a/003", "a/002"]
    assert [record["key"] for record in records(tmp_path / "out")] == [f"{key}.png" for key in pinned]
    assert list(shard_bytes(tmp_path / "out")) == ["train/train-00000-of-00001.tfrecord"]
