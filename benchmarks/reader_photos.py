"""The rows of reader.py that read JPEG photos."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import harness
import tensorflow as tf

import shardwright
from shardwright.augment import CenterCrop

SIDE = 224
OPTIONS = {"train": {"size": SIDE, "augment": "imagenet"}, "centre": {"size": 256, "augment": CenterCrop(SIDE)}}
PEER_SCRIPTS = {"torchvision": "with_torchvision.py", "grain": "with_grain.py"}


class Photos(NamedTuple):
    folder: Path
    dataset: shardwright.Dataset
    batch: int
    steps: int


def built(folder: Path) -> shardwright.Dataset:
    """The files as they are, in a dataset that stays in the cache."""
    output = harness.CACHE / "reader" / folder.name
    harness.measure(harness.build(folder, output, "--encoding", "original"))
    return shardwright.Dataset.open(harness.warm(output))


def ours(dataset: shardwright.Dataset | str, work: str, batch: int) -> tf.data.Dataset:
    return shardwright.load(dataset, batch_size=batch, shuffle=True, epochs=None, remainder="drop", **OPTIONS[work])


def hand_written(photos: Photos, work: str) -> tf.data.Dataset:
    """As in TensorFlow's ResNet example: it decodes only the crop, and does not antialias."""
    features = {"data": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}

    def prepare(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        example = tf.io.parse_single_example(record, features)
        shape = tf.image.extract_jpeg_shape(example["data"])
        if work == "train":
            begin, extent, _ = tf.image.sample_distorted_bounding_box(
                shape,
                tf.zeros([1, 0, 4]),
                min_object_covered=0,
                aspect_ratio_range=(3 / 4, 4 / 3),
                area_range=(0.08, 1),
                max_attempts=10,
                use_image_if_no_bounding_boxes=True,
            )
            window = tf.concat([begin[:2], extent[:2]], 0)
        else:
            side = tf.minimum(shape[0], shape[1]) * SIDE // 256
            window = tf.stack([(shape[0] - side) // 2, (shape[1] - side) // 2, side, side])
        image = tf.io.decode_and_crop_jpeg(example["data"], window, 3)
        if work == "train":
            image = tf.image.random_flip_left_right(image)
        return tf.image.resize(image, (SIDE, SIDE)) / 255, example["label"]

    return (
        tf.data.TFRecordDataset(photos.dataset.files())
        .repeat()
        .shuffle(8 * photos.batch)
        .map(prepare, tf.data.AUTOTUNE)
        .batch(photos.batch, drop_remainder=True)
        .prefetch(tf.data.AUTOTUNE)
    )


def peer(name: str, python: Path, photos: Photos, work: str) -> partial[float]:
    script = harness.HERE / "others" / PEER_SCRIPTS[name]
    line = [python, script, photos.folder, work, photos.batch, photos.steps, harness.CORES]
    return partial(lambda: float(harness.measure(line).stdout.split()[-1]))


@contextlib.contextmanager
def slow_bucket(dataset: shardwright.Dataset, delay: float) -> Iterator[str]:
    """The dataset's URL on a loopback server, with none of the user's own settings or credentials in force."""
    folder = Path(dataset.path)
    line = [sys.executable, harness.HERE / "others/slow_s3.py", folder.parents[1], str(delay)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            settings = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
                **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull),
                **dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "dummy"),
                **dict.fromkeys(["no_proxy", "NO_PROXY"], "127.0.0.1"),
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{int(server.stdout.readline())}",
            }
            with mock.patch.dict(os.environ, settings, clear=True):
                yield f"s3://{folder.parent.name}/{folder.name}"
        finally:
            server.terminate()
