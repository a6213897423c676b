"""Each check on planted faults and on clean rows, without a runner."""

import numpy as np
import pytest
from PIL import Image

from shardwright.validation.statistics import label_signal
from support.validation import LABELS, SPLITS, judge, kinds, only, scenes, statistics


def test_clean_images_raise_nothing(tmp_path, clean):
    assert judge(tmp_path, clean, LABELS, SPLITS)[0].anomalies == []


def test_poor_images_are_named(tmp_path, clean):
    clean[0] = (10, 200, 30)
    clean[1] //= 12
    clean[2] = 215 + clean[2] // 12
    sides = np.full((2, 90), 400)
    sides[:, 3], sides[:, 4], sides[:, 5] = (20, 20), (1200, 200), (200, 1200)
    found, _ = judge(tmp_path, clean, LABELS, columns={"source_height": sides[0], "source_width": sides[1]})
    words = ["blank", "very dark", "washed out", "tiny", "oddly tall", "oddly wide"]
    assert [(a.kind, a.examples) for a in found.anomalies] == [("quality", [f"00000{i}"]) for i in range(6)]
    assert all(word in anomaly.message for word, anomaly in zip(words, found.anomalies, strict=True))


def test_a_dataset_of_dark_images_is_not_too_dark(tmp_path, clean):
    assert judge(tmp_path, clean // 12, LABELS)[0].anomalies == []


@pytest.mark.parametrize(
    ("width", "options", "warns"), [(900, {}, True), (600, {}, False), (900, {"fit": "pad"}, False)]
)
def test_cropped(tmp_path, clean, width, options, warns):
    columns = {"source_height": 400, "source_width": width}
    found, _ = judge(tmp_path, clean, LABELS, columns=columns, size=16, **options)
    assert kinds(found) == ({"cropped": "warning"} if warns else {})


def test_skew_and_absent_classes(tmp_path, clean):
    labels = np.r_[[0] * 45, [1] * 15, [0] * 28, [2] * 2]
    found, _ = judge(tmp_path, clean, labels, SPLITS)
    assert [a.message.split(": ")[-1] for a in found.anomalies if a.kind == "missing_class"] == ["'2'.", "'1'."]
    assert "3.0 times" in only(found, "imbalance").message
    assert "--balance" in only(found, "imbalance").message
    options = {"split": "train=0.5,test=0.5", "split_by": "class", "max_imbalance": 3}
    assert judge(tmp_path, clean, labels, SPLITS, **options)[0].anomalies == []


def test_shuffled_labels_are_flagged_and_true_ones_are_not(tmp_path, garments):
    images, labels = garments[0][:2000], garments[1][:2000]
    true, _ = judge(tmp_path, images, labels)
    assert statistics(true)["label_signal"]["verdict"] == "related"
    assert "label_signal" not in kinds(true)
    splits = np.repeat(["train", "test"], [600, 1400])
    shuffled = np.r_[np.roll(labels[:600], 1), labels[600:]]
    assert "label_signal" in kinds(judge(tmp_path, images, shuffled, splits)[0])


def test_labels_that_show_only_in_the_texture_are_related(tmp_path):
    labels, grain = np.arange(600) % 2, np.random.default_rng(0).integers(0, 12, (600, 32, 32, 1), np.uint8)
    images = scenes(600, side=32).clip(6, 240) + np.where(labels[:, None, None, None], grain, 6).astype(np.uint8)
    assert statistics(judge(tmp_path, images, labels)[0])["label_signal"]["verdict"] == "related"
    assert "label_signal" in kinds(judge(tmp_path, images, np.arange(600) // 300)[0])


def test_real_photos_with_one_label_in_ten_wrong_raise_no_alarm(real_data):
    paths = sorted(real_data.glob("flowers/*/*.jpg"))
    grids = np.array([Image.open(path).resize((32, 32), Image.Resampling.NEAREST) for path in paths], float)
    true = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
    for seed, count in enumerate([161] * 6 + [392] * 2):
        random = np.random.default_rng(seed)
        some = random.permutation(len(paths))[:count]
        labels = (true[some] + random.integers(1, 5, count) * (np.arange(count) % 10 == 0)) % 5
        for images in (grids[some], grids[some].mean(axis=3, keepdims=True)):
            assert label_signal.score(images, labels, seed)["verdict"] != "unrelated"


def test_a_small_sample_says_nothing_about_its_labels(tmp_path):
    found, _ = judge(tmp_path, scenes(120), np.arange(120) % 2)
    assert (statistics(found)["label_signal"]["verdict"], found.anomalies) == ("unknown", [])


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -1.7e308])
@pytest.mark.parametrize(("channels", "channel"), [(1, 0), (3, 1), (20, 19)])
def test_one_such_value_is_named_for_what_it_is(tmp_path, value, channels, channel):
    images = np.random.default_rng(0).uniform(0, 1, (12, 8, 8, channels))
    images[3, 2, 2, channel] = value
    images[5] = 0.5
    found, _ = judge(tmp_path, images, np.arange(12) % 2)
    odd, blank = (anomaly for anomaly in found.anomalies if anomaly.kind == "quality")
    assert (odd.count, odd.examples, blank.examples) == (1, ["000003"], ["000005"])
    assert "NaN, infinity" in odd.message
    assert "blank" in blank.message
