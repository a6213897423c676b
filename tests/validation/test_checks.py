"""Each check on planted faults and on clean rows, without a runner."""

import gzip
import json

import numpy as np
import pytest

from shardwright import ShardwrightError
from shardwright.options.recipe import Recipe
from shardwright.validation.summary import Summary, merge
from support.validation import judge, kinds, only, recompressed, scenes, statistics

LABELS = np.arange(90) % 3
SPLITS = np.repeat(["train", "test"], [60, 30])


@pytest.fixture
def clean():
    return scenes(90)


@pytest.fixture(scope="module")
def garments(fashion_mnist):
    def read(name, offset):
        return np.frombuffer(gzip.decompress((fashion_mnist / name).read_bytes()), np.uint8, offset=offset)

    return read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1), read("t10k-labels-idx1-ubyte.gz", 8).astype(
        int
    )


def test_clean_pictures_raise_nothing(tmp_path, clean):
    assert judge(tmp_path, clean, LABELS, SPLITS)[0].anomalies == []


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


def test_files_are_the_same_for_any_number_of_partitions(tmp_path):
    pictures = scenes(400)
    pictures[100:250] = pictures[0]
    pictures[300:330] = pictures[1:31] | 1
    arguments = (tmp_path, pictures, np.arange(400) % 4, np.repeat(["train", "test"], [280, 120]))
    one, seven = (judge(*arguments, parts=parts)[0] for parts in (1, 7))
    assert only(one, "near_leak").count == 30
    assert one == seven


def test_an_unlabelled_copy_is_no_conflict(tmp_path, clean):
    clean[70] = clean[0]
    found, _ = judge(tmp_path, clean, np.where(SPLITS == "test", -1, LABELS), SPLITS)
    assert set(kinds(found)) == {"leak", "duplicate"}


def test_statistics_agree_with_numpy(tmp_path, clean):
    described = statistics(judge(tmp_path, clean, LABELS, SPLITS, parts=3)[0])
    train, values = described["splits"]["train"], clean / 255
    assert train["channel_mean"] == pytest.approx(values[:60].mean((0, 1, 2)), rel=1e-5)
    assert train["channel_std"] == pytest.approx(values[:60].std((0, 1, 2)), rel=1e-5)
    assert described["classes"]["channel_mean"][1] == pytest.approx(values[LABELS == 1].mean((0, 1, 2)), rel=1e-5)
    brightness, each = train["measures"]["brightness"], values[:60].mean((1, 2, 3))
    assert [brightness[name] for name in ("min", "mean", "max", "std")] == pytest.approx(
        [each.min(), each.mean(), each.max(), each.std()], rel=1e-4
    )
    assert sum(brightness["counts"]) == 60
    red = np.histogram(clean[:60, ..., 0], 32, (0, 256))[0]
    assert train["channel_histogram"]["shares"][0] == pytest.approx(red / red.sum(), abs=1e-5)


def test_poor_pictures_are_named(tmp_path, clean):
    clean[0] = (10, 200, 30)
    clean[1] //= 12
    clean[2] = 215 + clean[2] // 12
    sides = np.full((2, 90), 400)
    sides[:, 3], sides[:, 4], sides[:, 5] = (20, 20), (1200, 200), (200, 1200)
    found, _ = judge(tmp_path, clean, LABELS, columns={"source_height": sides[0], "source_width": sides[1]})
    words = ["blank", "very dark", "washed out", "tiny", "oddly tall", "oddly wide"]
    assert [(a.kind, a.examples) for a in found.anomalies] == [("quality", [f"00000{i}"]) for i in range(6)]
    assert all(word in anomaly.message for word, anomaly in zip(words, found.anomalies, strict=True))


def test_a_dataset_of_dark_pictures_is_not_too_dark(tmp_path, clean):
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
    pictures, labels = garments[0][:2000], garments[1][:2000]
    true, _ = judge(tmp_path, pictures, labels)
    assert statistics(true)["label_signal"]["verdict"] == "related"
    assert "label_signal" not in kinds(true)
    splits = np.repeat(["train", "test"], [600, 1400])
    shuffled = np.r_[np.roll(labels[:600], 1), labels[600:]]
    assert "label_signal" in kinds(judge(tmp_path, pictures, shuffled, splits)[0])


def test_a_small_sample_says_nothing_about_its_labels(tmp_path):
    found, _ = judge(tmp_path, scenes(120), np.arange(120) % 2)
    assert (statistics(found)["label_signal"]["verdict"], found.anomalies) == ("unknown", [])


def test_two_halves_of_one_set_do_not_drift_and_a_changed_half_does(tmp_path, garments):
    pictures, labels = garments
    first = judge(tmp_path, pictures[:1500], labels[:1500])
    pictures, labels = pictures[1500:3000], labels[1500:3000]
    assert "drift" not in kinds(judge(tmp_path, pictures, labels, parent=first)[0])
    assert "pixel distribution" in only(judge(tmp_path, pictures // 2, labels, parent=first)[0], "drift").message
    relabelled = np.where(np.arange(1500) < 400, 3, labels)
    assert "'3' went from" in only(judge(tmp_path, pictures, relabelled, parent=first)[0], "drift").message


def test_look_alike_garments_are_no_near_leaks(tmp_path, garments):
    found, _ = judge(tmp_path, *garments, np.repeat(["train", "test"], 5000))
    assert sum(anomaly.count for anomaly in found.anomalies if anomaly.kind == "near_leak") <= 5


def test_recompressed_copies_are_near_leaks(tmp_path):
    originals = scenes(40, side=96)
    pictures = np.concatenate([originals, [recompressed(picture) for picture in originals], scenes(40, 1, 96)])
    found, _ = judge(tmp_path, pictures, np.zeros(120, int), np.repeat(["train", "test"], [40, 80]), parts=3)
    assert only(found, "near_leak").count == 40


@pytest.mark.parametrize(
    ("change", "words"),
    [(lambda p: p[:, :8], "16×16×3 to 8×16×3"), (lambda p: p.astype(np.float32) / 255, "uint8 to float32")],
)
def test_another_shape_or_dtype_blocks_under_the_same_recipe(tmp_path, clean, change, words):
    parent = judge(tmp_path, clean, LABELS)
    found, _ = judge(tmp_path, change(clean), LABELS, parent=parent)
    assert found.blocked
    assert words in only(found, "schema").message
    assert judge(tmp_path, change(clean), LABELS, parent=parent, encoding="raw")[0].anomalies == []


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (6, 5, 2), (4, 4, 20)])
def test_any_array_gets_statistics(tmp_path, dtype, shape):
    pictures = np.random.default_rng(0).uniform(-(dtype != "uint16") * 9000, 9000, (12, *shape)).astype(dtype)
    if dtype.startswith("float"):
        pictures[0, 0, 0, 0], pictures[1, 0, 0, 0] = np.nan, np.inf
    found, _ = judge(tmp_path, pictures, np.arange(12) % 2)
    assert statistics(found)["all"]["pictures"] == 12
    assert found.files["report.html"].count(b"<img") >= 12


def test_the_report_stays_small_with_many_classes(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (20_000, 4, 4, 1), np.uint8)
    found, _ = judge(tmp_path, pictures, np.arange(20_000) // 2)
    assert len(found.files["report.html"]) < 400_000
    assert len(found.files["statistics.pbtxt"]) < 200_000
    assert len(json.loads(found.files["statistics.json"])["classes"]["means"]["brightness"]) == 10_000


def test_distinct_counts_stay_bounded():
    hashes = np.random.default_rng(0).integers(0, 2**64, 300_000, np.uint64)
    summaries = [Summary(), Summary()]
    summaries[0].see("x", hashes[:200_000])
    summaries[1].see("x", hashes[100_000:])
    merged = merge(summaries)
    assert merged.seen("x") == pytest.approx(300_000, rel=0.015)
    assert len(merged.distinct["x"]) < 100_000


def test_kinds_are_read_as_typed_and_recorded():
    recipe = Recipe.parse({"fail_on": ["Near-Leak, leak", "leak"], "accept": "shrink"})
    assert (recipe.fail_on, recipe.accept) == (("leak", "near_leak"), ("shrink",))
    assert Recipe.parse(recipe.record()) == recipe


@pytest.mark.parametrize(
    ("options", "message"),
    [({"fail_on": "leek"}, "Write 'leak'"), ({"fail_on": "leak", "accept": "leak"}, "both name leak")],
)
def test_bad_kinds_are_refused(options, message):
    with pytest.raises(ShardwrightError, match=message):
        Recipe.parse(options)
