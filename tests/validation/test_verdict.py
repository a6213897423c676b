"""What blocks a real build, what a blocked build leaves, and what an unchanged one repeats."""

import shutil
from pathlib import Path

import pytest
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import anomalies_pb2, statistics_pb2

from shardwright import ShardwrightError
from shardwright.options.recipe import Recipe
from support.builds import build, noise, save
from support.validation import kinds, only, statistics


def test_too_many_rejects_block_and_leave_a_report(source, output):
    for i in range(3):
        (source / f"cat/bad{i}.png").write_bytes(b"")
    blocked = build(source, output)
    assert (blocked.status, kinds(blocked)["rejected"]) == ("blocked", "error")
    assert only(blocked, "rejected").message.startswith("3 of 25 inputs (12%) could not be read: 3 empty.")
    assert "cat/bad2.png" in Path(blocked.report).read_text()
    assert statistics(blocked)["classes"]["left_out"] == {"rejected: empty": {"cat": 3}}
    anomalies = text_format.Parse(
        Path(blocked.report).with_name("anomalies.pbtxt").read_text(), anomalies_pb2.Anomalies()
    )
    assert anomalies.dataset_anomaly_info.severity == anomalies_pb2.AnomalyInfo.ERROR
    assert not (output / "releases").exists()
    passed = build(source, output, max_rejected=0.12)
    assert (passed.status, kinds(passed)["rejected"]) == ("published", "warning")


def test_nothing_readable_blocks_even_when_accepted(tmp_path, output):
    (tmp_path / "source/cat").mkdir(parents=True)
    (tmp_path / "source/cat/a.png").write_bytes(b"<html>")
    assert kinds(build(tmp_path / "source", output, accept="rejected"))["rejected"] == "error"


def test_an_unchanged_build_repeats_its_warnings_until_the_rules_change(source, output):
    shutil.copy(source / "cat/000.png", source / "cat/copy.png")
    first, again = build(source, output), build(source, output)
    assert (again.status, again.anomalies) == ("unchanged", first.anomalies)
    stricter = build(source, output, fail_on="duplicate")
    assert (stricter.status, kinds(stricter)["duplicate"]) == ("blocked", "error")


def test_oversampled_copies_are_no_duplicates(source, output):
    result = build(source, output, balance="oversample")
    assert not {"duplicate", "imbalance"} & set(kinds(result))
    classes = statistics(result)["classes"]
    assert (classes["before"], classes["records"]) == ({"train": [12, 8, 2]}, {"train": [12, 12, 12]})
    text = Path(result.report).with_name("statistics.pbtxt").read_text()
    whole, _ = text_format.Parse(text, statistics_pb2.DatasetFeatureStatisticsList()).datasets
    assert (whole.num_examples, whole.features[1].num_stats.mean) == (36, 1)


def test_conflicts_that_dedupe_dropped_are_told_and_block_nothing(source, output):
    shutil.copy(source / "cat/000.png", source / "dog/copy.png")
    result = build(source, output, dedupe=True, fail_on="label_conflict,duplicate")
    assert result.status == "published"
    assert sorted(only(result, "label_conflict").examples) == ["cat/000.png", "dog/copy.png"]


def test_a_rebuild_does_without_lost_statistics_and_damaged_payloads(source, output):
    version = Path(build(source, output).report).parent
    (version / "statistics.json").unlink()
    for shard in version.glob("train/*"):
        shard.write_bytes(bytes(shard.stat().st_size))
    save(source / "cat/new.png", noise("new"))
    result = build(source, output)
    assert result.status == "published"
    assert Path(result.report).read_text().count("<img") <= 1


@pytest.mark.slow
@pytest.mark.listens
def test_statistics_are_the_same_on_several_beam_workers(source, tmp_path):
    shutil.copy(source / "cat/000.png", source / "dog/copy.png")
    several = ["--direct_running_mode=multi_threading", "--direct_num_workers=3"]
    files = []
    for name, beam_options in (("one", None), ("several", several)):
        result = build(source, tmp_path / name / "out", beam_options=beam_options, split="train=0.5,test=0.5")
        files.append([Path(result.report).with_name(name).read_bytes() for name in ("report.html", "statistics.json")])
    assert files[0] == files[1]


def test_kinds_are_read_as_typed_and_recorded():
    recipe = Recipe.parse({"fail_on": ["Near-Leak, leak", "leak"], "accept": "shrink"})
    assert (recipe.fail_on, recipe.accept) == (("leak", "near_leak"), ("shrink",))
    assert Recipe.parse(recipe.record()) == Recipe.parse({"fail_on": "leak,near_leak"})


@pytest.mark.parametrize(
    ("options", "message"),
    [({"fail_on": "leek"}, "Write 'leak'"), ({"fail_on": "leak", "accept": "leak"}, "both name leak")],
)
def test_bad_kinds_are_refused(options, message):
    with pytest.raises(ShardwrightError, match=message):
        Recipe.parse(options)
