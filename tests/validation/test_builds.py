"""Validation inside real builds: what blocks, what a blocked build leaves, and what a changed recipe explains."""

import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
from google.protobuf import text_format
from PIL import Image
from tensorflow_metadata.proto.v0 import anomalies_pb2, statistics_pb2

import shardwright
from support.builds import build, class_folders, picture, save
from support.validation import kinds, only, statistics


@pytest.fixture
def source(tmp_path):
    return class_folders(tmp_path / "source", {"cat": 12, "dog": 8, "eel": 2})


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output"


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


def test_a_smaller_source_blocks_whatever_the_recipe_until_accepted(source, output):
    build(source, output)
    for i in range(5):
        (source / f"cat/00{i}.png").unlink()
    blocked = build(source, output, balance="oversample", exclude="*.gif")
    assert "from 22 to 17" in only(blocked, "shrink").message
    assert (blocked.status, shardwright.Dataset.open(output).version) == ("blocked", 1)
    assert kinds(build(source, output, accept="shrink"))["shrink"] == "warning"
    assert "shrink" not in kinds(build(source, output, accept="shrink"))


def test_a_class_that_is_gone_blocks_whatever_the_recipe(source, output):
    build(source, output)
    shutil.rmtree(source / "eel")
    for options in ({}, {"exclude": "*.gif"}):
        result = build(source, output, **options)
        assert result.status == "blocked"
        assert "'eel'" in only(result, "shrink").message


def test_a_split_that_lost_its_records_blocks(tmp_path, output):
    source = class_folders(tmp_path / "source", {"train/cat": 30, "test/cat": 4})
    build(source, output)
    (source / "test/cat/000.png").write_bytes(b"")
    assert only(build(source, output), "shrink").message.startswith("The test split's record count fell from 4 to 3")


def test_a_changed_recipe_explains_its_own_effects(source, output, tmp_path):
    listed = tmp_path / "exclude.txt"
    listed.write_text("dog/000.png\n")
    options = {"exclude_from": listed}
    build(source, output, **options)
    listed.write_text("eel/*\ndog/00[0-3].png\n")
    for change in ({}, {"balance": "undersample"}, {"split": "train=0.5,test=0.5", "resplit": True}, {"size": 4}):
        options |= change
        result = build(source, output, **options)
        assert result.status == "published"
        assert not {"shrink", "schema", "drift"} & set(kinds(result))


def test_a_rebuild_does_without_lost_statistics_and_damaged_payloads(source, output):
    version = Path(build(source, output).report).parent
    (version / "statistics.json").unlink()
    for shard in version.glob("train/*"):
        shard.write_bytes(bytes(shard.stat().st_size))
    save(source / "cat/new.png", picture("new"))
    result = build(source, output)
    assert result.status == "published"
    assert Path(result.report).read_text().count("<img") <= 1


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_in_a_page_that_needs_no_network(tmp_path, output):
    name, file = '<script>alert("x")&amp;{{7*7}}', '" onerror="x"><iframe>.png'
    source = class_folders(tmp_path / "source", {name: 10, "b": 1})
    shutil.copy(source / "b/000.png", source / name / file)
    (source / name / "<video>.png").write_bytes(b"<embed>")
    page = Page(Path(build(source, output).report).read_text())
    assert not page.tags & {"script", "iframe", "video", "embed"}
    assert f"{name}/{file}" in page.text
    assert f"{name}/<video>.png" in page.text
    assert not [key for key, _ in page.attributes if key.startswith("on")]
    assert all(value.startswith(("data:", "#")) for key, value in page.attributes if key in ("src", "href"))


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
