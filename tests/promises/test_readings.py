"""A guess is never published: a source is read as its truth, or the build asks and some choice gives the truth."""

import contextlib
import io
import json
import os
import shlex
from unittest import mock

import pytest

from shardwright import Dataset
from shardwright.cli import main
from shardwright.errors import ShardwrightError
from support.history import run, run_json
from support.nights import typed
from support.truth.cases import FORMS, Case, Written
from support.truth.results import answers, differences, published, scan

QUICK_SEEDS = 18 * len(FORMS)
SLOW_SEEDS = 120 * len(FORMS)


def right_answer(written, questions):
    """The flags that give the truth. Every other answer must be read without a further question."""
    wrong = {}
    for answer in answers(questions):
        wrong[tuple(answer)] = differences(scan(written.path, [*written.flags, *answer]).facts, written)[:2]
    right = [answer for answer, lines in wrong.items() if not lines]
    assert right, f"No answer gives the truth: {[question['question'] for question in questions]} {wrong}"
    return list(right[0])


def check(case, folder):
    written = Written(case, folder)
    flags = written.flags
    try:
        first = scan(written.path, flags)
    except ShardwrightError as stop:
        if not stop.questions and written.is_damaged:
            return
        if not stop.questions or not case.variations:
            raise
        flags = [*flags, *right_answer(written, stop.questions)]
        first = scan(written.path, flags)
    assert not (lines := differences(first.facts, written)), f"Misread: {lines[:3]}"

    written.add_odd_files()
    try:
        later = scan(written.path, flags, stored=first.reading)
    except ShardwrightError as stop:
        # An added cell cat;dog would become a class with an id of its own, so that alone may be asked about.
        if [choice["flags"][0] for asked in stop.questions for choice in asked["choices"]] != ["--multi-label"] * 2:
            raise
        later = scan(written.path, [*flags, "--multi-label", "none"], stored=first.reading)
    earlier_images = [(pixels, fact) for pixels, fact in later.facts if pixels in written.names]
    assert not (lines := differences(earlier_images, written)), f"Changed by a few odd files: {lines[:3]}"


@pytest.mark.parametrize("case", [Case.of(seed) for seed in range(QUICK_SEEDS)], ids=str)
def test_a_source_is_read_as_its_truth_or_some_answer_is(case, tmp_path):
    check(case, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("case", [Case.of(seed) for seed in range(QUICK_SEEDS, SLOW_SEEDS)], ids=str)
def test_many_more_sources(case, tmp_path):
    check(case, tmp_path)


DOUBTFUL = [
    Case("split_lists", ("no flags", "split spellings", "windows paths")),
    Case("label_table", ("deleted image", "namesakes", "no flags")),
    Case("several_labels", ("no flags",), seed=1),
    Case("numbers", ("no flags", "zip")),
    Case("coco", ("another order", "corners")),
    Case("ultralytics", ("classes from 1", "crlf")),
    Case("ultralytics", ("missing annotation", "pixels")),
    Case("yolo_beside_images", ("another order", "classes from 1", "pixels")),
    Case("box_table", ("one cell", "unix paths"), seed=1),
    Case("box_table", ("no flags", "one cell", "shares"), seed=4),
]


def questions_of(*arguments):
    """Those that stop a command, which runs in this process from the program's entry point."""
    with (
        mock.patch("sys.argv", ["shardwright", *map(str, arguments), "--json"]),
        mock.patch("signal.signal"),  # the test runner keeps its own handlers
        mock.patch.dict(os.environ),
        contextlib.redirect_stdout(io.StringIO()) as printed,
        pytest.raises(SystemExit) as ended,
    ):
        main()
    questions = json.loads(printed.getvalue()).get("questions", [])
    assert ended.value.code == (2 if questions else 0)
    return questions


def assert_published(output, written):
    assert not (lines := differences(published(output), written)), lines[:3]


@pytest.mark.rebuilds
@pytest.mark.parametrize("case", DOUBTFUL, ids=str)
def test_a_doubt_stops_the_build_and_its_answer_publishes_the_truth(case, tmp_path):
    written, output = Written(case, tmp_path), tmp_path / "out"
    questions = questions_of("inspect", written.path, *written.flags)
    assert questions and questions_of("build", written.path, output, *written.flags) == questions
    with pytest.raises(ShardwrightError):
        Dataset.open(output)

    flags = [*written.flags, *right_answer(written, questions)]
    run("build", written.path, output, *flags, "--workers", 1)
    assert_published(output, written)

    recipe = tmp_path / "recipe.toml"
    recipe.write_text(run("inspect", written.path, *flags, "--recipe"))
    run("build", written.path, tmp_path / "again", "--config", recipe, "--workers", 1)
    assert Dataset.open(tmp_path / "again").fingerprint == Dataset.open(output).fingerprint


@pytest.mark.rebuilds
@pytest.mark.parametrize(
    "case",
    [
        Case("several_labels", ("no flags", "windows paths"), seed=1),
        Case("voc", ("deleted image", "missing annotation", "namesakes")),
        Case("yolo_beside_images", ("classes from 1", "zip")),
        Case("colour_masks", ("many folders", "rare class")),
        Case("parquet", ("two test sets",)),
    ],
    ids=str,
)
def test_the_command_that_inspect_suggests_publishes_the_truth(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written = Written(case, tmp_path)
    questions = questions_of("inspect", written.path, *written.flags)
    report = run_json("inspect", written.path, *written.flags, *right_answer(written, questions))
    assert typed(report["command"])["status"] == "published"
    assert_published(tmp_path / "dataset", written)


@pytest.mark.rebuilds
@pytest.mark.parametrize(
    "case", [Case("coco", ("corners", "namesakes")), Case("label_table", ("namesakes", "no flags"))], ids=str
)
def test_the_fix_of_a_leak_keeps_the_answer_and_publishes_the_truth(case, tmp_path):
    written, output = Written(case._replace(variations=(*case.variations, "leak")), tmp_path), tmp_path / "out"
    questions = questions_of("inspect", written.path, *written.flags)
    # While the copy is there no answer gives the truth, so the answer is found for the same source without it.
    clean = Written(case, tmp_path / "clean")
    answer = right_answer(clean, questions_of("inspect", clean.path, *clean.flags))
    answer = [flag.replace(str(clean.path), str(written.path)) for flag in answer]
    assert answer in answers(questions)

    result = typed(shlex.join(["shardwright", "build", str(written.path), str(output), *written.flags, *answer]))
    (fix,) = (anomaly["fix"] for anomaly in result["anomalies"] if anomaly["kind"] == "leak")
    assert typed(fix)["status"] == "published"
    assert_published(output, clean)
