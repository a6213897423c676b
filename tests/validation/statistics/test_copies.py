"""Identical images, parted groups and near copies, across partitions."""

import shutil

import numpy as np
import pytest
from PIL import Image

from support.builds import build
from support.validation import LABELS, SPLITS, judge, kinds, only, recompressed, scenes


@pytest.mark.parametrize("parts", [1, 5])
def test_every_planted_copy_is_found(tmp_path, clean, parts):
    clean[[3, 6, 9, 12]] = clean[0]  # one class, one split
    clean[16] = clean[15]  # another label
    clean[80] = clean[20]  # another split
    clean[81] = clean[21] | 1
    groups = [f"g{i}" for i in range(90)]
    groups[31] = groups[32] = groups[33] = groups[70] = "parted"
    groups[40] = groups[41] = "whole"
    found, _ = judge(tmp_path, clean, LABELS, SPLITS, parts=parts, columns={"group": groups})
    assert [(a.kind, a.count) for a in found.anomalies] == [
        *(("leak", 1), ("leak", 1), ("near_leak", 1), ("label_conflict", 1), ("duplicate", 6))
    ]
    leak, group, near, conflict, _ = (anomaly.examples for anomaly in found.anomalies)
    assert (leak, near, conflict) == (["000020", "000080"], ["000021", "000081"], ["000015", "000016"])
    assert group[0] in ("000031", "000032", "000033")
    assert group[1] == "000070"


def test_an_unlabelled_copy_is_no_conflict(tmp_path, clean):
    clean[70] = clean[0]
    found, _ = judge(tmp_path, clean, np.where(SPLITS == "test", -1, LABELS), SPLITS)
    assert set(kinds(found)) == {"leak", "duplicate"}


def test_look_alike_garments_are_no_near_leaks(tmp_path, garments):
    found, _ = judge(tmp_path, *garments, np.repeat(["train", "test"], 5000))
    assert sum(anomaly.count for anomaly in found.anomalies if anomaly.kind == "near_leak") <= 5


def test_recompressed_copies_are_near_leaks(tmp_path):
    originals = scenes(40, side=96)
    images = np.concatenate([originals, [recompressed(image) for image in originals], scenes(40, 1, 96)])
    found, _ = judge(tmp_path, images, np.zeros(120, int), np.repeat(["train", "test"], [40, 80]), parts=3)
    assert only(found, "near_leak").count == 40


def test_copies_of_real_photos_are_found_with_no_false_pair(real_data, tmp_path, output):
    for i, path in enumerate(sorted(real_data.glob("flowers/sunflowers/*.jpg"))):
        photo = Image.open(path)
        for split in ("train", "test"):
            (tmp_path / f"source/{split}/a").mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / f"source/{'train' if i < 30 else 'test'}/a/{i}.jpg")
        if i < 30:
            photo.resize((photo.width // 2, photo.height // 2)).save(tmp_path / f"source/test/a/{i}.jpg", quality=70)
    near = only(build(tmp_path / "source", output), "near_leak")
    assert near.count == 30
    assert [key.replace("train", "test") for key in near.examples[::2]] == near.examples[1::2]
