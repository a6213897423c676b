"""Shards that stock TensorFlow wrote, with no manifest."""

import re

import numpy as np
import pytest
import tensorflow as tf

from shardwright import ShardwrightError, augment, load
from shardwright.compat import prepare_dataset
from support.reader import batches, cluster, encoded, images, joined, numbered, numbers, windows

PIXELS = numbered(23, (9, 9, 3))
LAYOUT = {"shape": (9, 9, 3), "dtype": "uint8"}


def write(path, payloads, first=0, compression="", name="data"):
    """Record i has the label i and the key str(i)."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for i, payload in enumerate(payloads, first):
            example = tf.train.Example()
            example.features.feature[name].bytes_list.value.append(bytes(payload))
            example.features.feature["key"].bytes_list.value.append(b"%d" % i)
            example.features.feature["label"].int64_list.value.append(i)
            writer.write(example.SerializeToString())
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("foreign") / "my faces [é]"
    for n, (first, stop) in enumerate([(0, 10), (10, 10), (10, 11), (11, 23)]):
        write(root / f"{n}.tfrecord", PIXELS[first:stop], first)
    return root


def test_a_glob_has_the_guarantees_of_a_dataset(folder):
    options = {"batch_size": 6, "shuffle": True, "epochs": 2, "scale": "none", **LAYOUT}
    whole = cluster(folder / "*.tfrecord", 1, 1, **options)
    first, second = np.split(np.concatenate(numbers(whole)), 2)
    assert sorted(first) == sorted(second) == list(range(23)) and list(first) != list(second)
    np.testing.assert_array_equal(joined(whole[0], "data"), PIXELS[first[:6]])
    assert numbers(cluster(sorted(folder.iterdir(), reverse=True), 2, 1, start_step=3, **options)) == numbers(whole)[3:]


def test_a_relative_glob_and_one_that_overlaps_another(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert len(load(["*.tfrecord", "[02].tfrecord", "../**/3.tf*"], batch_size=1, **LAYOUT)) == 23


def test_other_dtypes_and_images_of_any_size(tmp_path):
    floats = np.float32(PIXELS[..., 0]) - 9.5
    found = images(write(tmp_path / "floats", floats), batch_size=8, shape=(9, 9), dtype=tf.float32)
    np.testing.assert_array_equal(found, floats[..., None])
    files = write(tmp_path / "images", [encoded(PIXELS[0]), encoded(np.full((20, 30, 3), 77, np.uint8), "JPEG")])
    for shape in ((None, None, 3), (9, 9, 3)):
        found = images(files, batch_size=2, size=9, scale="none", shape=shape, dtype="uint8")
        np.testing.assert_array_equal(found, [PIXELS[0], np.full((9, 9, 3), 77)])


def test_one_hot_needs_enough_classes_for_every_label(folder):
    ((_, labels),) = batches(folder / "*", batch_size=23, one_hot=23, **LAYOUT)
    np.testing.assert_array_equal(labels, np.eye(23))
    with pytest.raises(tf.errors.OpError, match="one_hot=22"):
        batches(folder / "*", batch_size=23, one_hot=22, **LAYOUT)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (9, 8, 3)}, "images of 243 bytes"),
        ({"shape": (None, None, 3)}, "images of 243 bytes"),
        ({"shape": None}, "need both"),
        ({"shape": None, "dtype": None}, "add their shape= and dtype="),
        ({"dtype": "string"}, "integer or float"),
        ({"version": 1}, "no version="),
        ({"split": "test"}, "have no splits"),
        ({"one_hot": True}, "lists no classes"),
        ({"scale": "dataset"}, "needs the mean"),
    ],
)
def test_mistakes_are_refused_in_plain_words(folder, options, message):
    with pytest.raises(ShardwrightError, match=message):
        load(folder / "*.tfrecord", batch_size=2, **LAYOUT | options)


def test_files_that_cannot_be_read_are_named(tmp_path):
    cut = write(tmp_path / "cut", PIXELS)
    cut.write_bytes(cut.read_bytes()[:-5])
    cases = {
        cut: "cut off",
        write(tmp_path / "packed", PIXELS, compression="GZIP"): "unpack it",
        write(tmp_path / "other", PIXELS, name="image"): "has the features image, key, label",
        write(tmp_path / "empty", []): "holds no records",
        tmp_path / "absent*": "No file matches",
    }
    for path, message in cases.items():
        with pytest.raises(ShardwrightError, match=message) as caught:
            load(path, batch_size=2, **LAYOUT)
        assert str(path) in str(caught.value)
    flipped = write(tmp_path / "flipped", PIXELS)
    flipped.write_bytes(flipped.read_bytes().replace(bytes(PIXELS[20]), bytes(PIXELS[19])))
    with pytest.raises(tf.errors.OpError, match=re.escape(str(flipped))):
        batches(flipped, batch_size=8, **LAYOUT)


def test_prepare_dataset_crops_the_middle_and_scales(folder):
    loaded = prepare_dataset([str(folder / "*.tfrecord")], 10, 2, (9, 9, 3), (7, 5, 3))
    data, labels = map(np.concatenate, zip(*loaded, strict=True))
    assert labels.tolist() == [*range(23)] * 2 and data.dtype == np.float32
    assert set(windows(np.uint8((data * 255).round()), PIXELS[labels])) == {(1, 2, False)}


def test_prepare_dataset_gives_one_hosts_replicas_every_record_under_the_face_preset(folder):
    paths, context = sorted(folder.iterdir()), tf.distribute.InputContext(1, 0, 4)
    loaded = prepare_dataset(paths, 8, 1, (9, 9, 3), (8, 8), shuffle=True, augment=True, shuffle_buffer=5, ctx=context)
    data, labels = map(np.concatenate, zip(*loaded, strict=True))
    assert len(loaded) == 3 * 4 and sorted(labels) == list(range(23)) != list(labels)
    np.testing.assert_array_equal(data, images(paths, batch_size=23, augment=augment.face(8), **LAYOUT)[labels])
    assert prepare_dataset(paths, 8, -1, (9, 9, 3), (8, 8)).cardinality() == tf.data.INFINITE_CARDINALITY
