"""Identical images, parted groups and near copies, across partitions."""

import itertools
import shutil
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import xxhash
from PIL import Image

from shardwright.format import rows
from shardwright.planning import near_sets
from support.builds import build
from support.looks import looks_of
from support.validation import LABELS, SPLITS, judge, kinds, near, only, recompressed, scenes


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
    leak, group, close, conflict, _ = (anomaly.examples for anomaly in found.anomalies)
    assert (leak, close, conflict) == (["000020", "000080"], ["000021", "000081"], ["000015", "000016"])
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
    close = only(build(tmp_path / "source", output), "near_leak")
    assert close.count == 30
    assert [key.replace("train", "test") for key in close.examples[::2]] == close.examples[1::2]


def test_near_copies_are_found_between_splits_of_any_names_and_within_one(tmp_path):
    originals = scenes(30, side=64)
    images = np.concatenate([originals, [recompressed(image) for image in originals]])
    splits = np.repeat(["fold1", "fold2", "fold1"], [30, 20, 10])
    found, _ = judge(tmp_path, images, np.zeros(60, int), splits, parts=3)
    assert (only(found, "near_leak").count, only(found, "near_duplicate").count) == (20, 10)


def sets_of(images, parts):
    """The size of each set of near copies, and the number of pairs that it took."""
    table = rows.make(
        rows.ROW,
        pixel_hash=[xxhash.xxh3_128_digest(image.tobytes()) for image in images],
        sum=images.sum((1, 2), np.float64).tolist(),
        height=16,
        width=16,
        dtype="uint8",
        looks=looks_of(images),
    )
    partitions = [rows.put(table[i::parts] if parts > 1 else table, partition_count=parts) for i in range(parts)]
    told = pa.concat_tables(near(partitions, parts))
    sizes = Counter(near_sets.own_sets(told)["set"].to_pylist())
    return sorted(sizes.values()), (len(told) - sizes.total()) // 2


@pytest.mark.parametrize("parts", [1, 4])
def test_many_frames_of_one_scene_are_one_set_of_few_pairs(parts):
    frames = scenes(1) + np.random.default_rng(0).integers(0, 4, (2000, 16, 16, 3), np.uint8)
    sizes, pairs = sets_of(frames, parts)
    assert (sizes, pairs < 10_000) == ([2000], True)


def test_a_chain_of_look_alikes_is_no_giant_set():
    keys, share = scenes(11).astype(float), np.linspace(0, 1, 40, endpoint=False)[:, None, None, None]
    film = np.concatenate([a * (1 - share) + b * share for a, b in itertools.pairwise(keys)]).astype(np.uint8)
    sizes, _ = sets_of(film, 1)
    assert (sum(sizes) > 350, max(sizes) < 40) == (True, True)
    assert sets_of(film, 3)[0] == sizes
