"""Built versions, opened by TensorFlow Datasets."""

import shutil

import numpy as np
import pytest

import shardwright
from support import builds

pytestmark = [pytest.mark.slow, pytest.mark.frameworks]


def opened(output):
    import tensorflow_datasets as tfds

    (folder,) = (output / "versions").iterdir()
    return tfds.builder_from_directory(folder)


def read(builder, split):
    import tensorflow_datasets as tfds

    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    return list(builder.as_dataset(split, read_config=in_order).as_numpy_iterator())


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "raw", "size": 8},
        {"encoding": "raw", "size": 8, "dtype": "uint16"},
        {"encoding": "jpeg", "size": 8, "color": "gray"},
        {"encoding": "png", "dtype": "uint16"},
        {},
    ],
    ids=str,
)
def test_splits_and_slices_hold_our_records(tmp_path, options):
    import tensorflow as tf

    source = builds.class_folders(tmp_path / "in", {"cat": 12, "dög": 12})
    builds.save(source / "cat/tall.png", builds.noise("tall", 20, 9))
    builds.build(source, tmp_path / "out", split="train=0.75,held-out=0.25", shards=3, **options)
    data, builder = shardwright.Dataset.open(tmp_path / "out"), opened(tmp_path / "out")
    assert {name: split.num_examples for name, split in builder.info.splits.items()} == data.counts
    assert builder.info.features["label"].names == data.classes
    assert len(data.files()) > 1
    stored = {r["key"]: r["data"] for split in data.counts for r in builds.records(data.path, split)}
    for split, expected in {"held-out": data.records("held-out"), "train[3:14]": data.records()[3:14]}.items():
        for theirs, ours in zip(read(builder, split), expected, strict=True):
            assert (theirs["key"].decode(), theirs["label"]) == (ours["key"], ours["label"])
            assert theirs["data"].dtype == data.dtype
            pixels = ours["data"]
            if data.encoding == "jpeg":  # TFDS takes TensorFlow's default decoder, which is the fast, inexact one
                pixels = tf.io.decode_image(stored[ours["key"]]).numpy()
            np.testing.assert_array_equal(theirs["data"], pixels)


def test_a_version_with_kept_shards(tmp_path):
    source, output = builds.class_folders(tmp_path / "in", {"cat": 12, "dog": 12}), tmp_path / "out"
    builds.build(source, output, shards=3)
    builds.class_folders(source, {"emu": 2})
    assert builds.build(source, output, shards=3, keep_shards=True).kept_shards == 3
    shutil.rmtree(builds.version_folder(output, 1))
    keys = [record["key"].decode() for record in read(opened(output), "train")]
    assert len(keys) == 26 and keys == [record["key"] for record in builds.records(output)]


def test_kept_columns_and_supervised_pairs(tmp_path):
    source = builds.class_folders(tmp_path / "in", {"images": 3})
    (source / "labels.csv").write_text("file,label,age,site\n000.png,cat,3,x\n001.png,dog,4,y\n002.png,dog,5,\n")
    builds.build(source, tmp_path / "out", labels=source / "labels.csv", keep_columns="age,site")
    data, builder = shardwright.Dataset.open(tmp_path / "out"), opened(tmp_path / "out")
    found = [(r["label"], r["age"], r["site"].decode()) for r in read(builder, "all")]
    assert sorted(found) == sorted((r["label"], r["age"], r["site"]) for r in data.records(list(data.counts)))
    assert (0, 3, "x") in found
    images, _ = next(iter(builder.as_dataset("train", as_supervised=True)))
    assert images.shape == (10, 12, 3)
