import numpy as np

from support import sources as make
from support.sources import scanned, splits, write

RGB, CIFAR, STL = make.noise(3), make.noise(3, 32, 32), make.noise(3, 96, 96)
PNG = make.png(RGB[0])


def test_old_records_group_by_their_key_and_keep_their_type(tmp_path):
    images = (RGB / 7).astype("float32")
    examples = [{"data": bytes(image), "label": 0, "key": "Ann"} for image in images]
    write(tmp_path, {"old": make.tfrecords([*examples, {"data": b"short", "label": 0, "key": "-"}])})
    *rows, short = scanned(tmp_path / "old", shape="5x7x3", dtype="float32", group_column="key").values()
    assert np.array_equal([row["content"] for row in rows], images)
    assert [(row["key"], row["group"]) for row in rows] == [("old:0", "Ann"), ("old:1", "Ann"), ("old:2", "Ann")]
    assert short["reason"].startswith("the wrong size: 5 bytes")


def test_an_unusual_split_does_not_join_train(tmp_path):
    shard = make.tfrecords([{"image": PNG, "label": 0}])
    write(tmp_path, {f"{name}-00000-of-00001.tfrecord": shard for name in ("d-train", "d-holdout")})
    assert splits(tmp_path) == {"train": 1, "holdout": 1}


def test_tfx_cifar_10_has_its_class_names(real_data):
    assert make.opened(real_data / "tfx-cifar10").classes[:2] == ["airplane", "automobile"]
