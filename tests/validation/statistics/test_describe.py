"""statistics.json, and the summary that it is made from."""

import numpy as np
import pytest

from shardwright.validation.statistics.summary import Summary, merge
from support.validation import LABELS, SPLITS, judge, only, scenes, statistics


def test_files_are_the_same_for_any_number_of_partitions(tmp_path):
    images = scenes(400)
    images[100:250] = images[0]
    images[300:330] = images[1:31] | 1
    arguments = (tmp_path, images, np.arange(400) % 4, np.repeat(["train", "test"], [280, 120]))
    one, seven = (judge(*arguments, parts=parts)[0] for parts in (1, 7))
    assert only(one, "near_leak").count == 30
    assert one == seven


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


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (6, 5, 2), (4, 4, 20)])
def test_any_array_gets_statistics(tmp_path, dtype, shape):
    images = np.random.default_rng(0).uniform(-(dtype != "uint16") * 9000, 9000, (12, *shape)).astype(dtype)
    if dtype.startswith("float"):
        images[0, 0, 0, 0], images[1, 0, 0, 0] = np.nan, np.inf
    found, _ = judge(tmp_path, images, np.arange(12) % 2)
    assert statistics(found)["all"]["pictures"] == 12
    assert found.files["report.html"].count(b"<img") >= 12


def test_distinct_counts_stay_bounded():
    hashes = np.random.default_rng(0).integers(0, 2**64, 300_000, np.uint64)
    summaries = [Summary(), Summary()]
    summaries[0].add_distinct("x", hashes[:200_000])
    summaries[1].add_distinct("x", hashes[100_000:])
    merged = merge(summaries)
    assert merged.count_distinct("x") == pytest.approx(300_000, rel=0.015)
    assert len(merged.distinct["x"]) < 100_000
