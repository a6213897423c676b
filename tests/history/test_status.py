"""Every run leaves a result, and `status` and `info` tell of it."""

import json
import os
import shutil

import pytest
from click.testing import CliRunner

from shardwright import Dataset, ShardwrightError, cli
from shardwright.format import releases
from shardwright.history import runs
from support.builds import build, command
from support.history import DAY, Held, add, age, run, run_json, snapshot

NOW = ("--keep", 1, "--older-than", 0)


def invoke(*arguments):
    return CliRunner().invoke(cli.shardwright, list(map(str, arguments)))


def status(output, *flags):
    ran = invoke("status", output, "--json", *flags)
    found = json.loads(ran.stdout)
    assert ran.exit_code == (not found["ok"]) == invoke("status", output, *flags).exit_code
    return found


def test_a_blocked_night_and_the_one_after(history):
    source, recipe = history.with_name("photos"), {"shards": 2, "seed": 1, "exclude": "cat/000.png", "max_rejected": 0}
    found = status(history)
    assert (found["ok"], found["version"], found["last_run"]["status"]) == (True, 3, "published")
    assert found["last_run"]["report"].startswith(str(history))  # the dataset is a copy
    assert run_json("info", history)["blocked_run"] is None

    (source / "cat/broken.png").write_bytes(b"\x89PNG")
    report = build(source, history, **recipe).report
    run("prune", history, *NOW)
    found = status(history)
    last = found["last_run"]
    assert (found["ok"], last["status"], last["exit_status"], last["report"]) == (False, "blocked", 3, report)
    assert last["why"].startswith("rejected: ") and os.path.exists(report)
    assert all(text in invoke("status", history).stdout for text in ("blocked", last["why"], report))
    assert "blocked" in run("info", history) and run_json("info", history)["blocked_run"] == last

    (source / "cat/broken.png").unlink()
    assert build(source, history, **recipe).status == "unchanged"
    assert status(history, "--max-age", "1h")["last_run"]["status"] == "unchanged" and status(history)["ok"]
    assert "found this version up to date" in run("info", history)
    add(source, "cat/more.png")
    build(source, history, **recipe)
    assert "blocked" not in run("info", history).replace(str(history), "")


def test_max_age_counts_from_the_last_success(history):
    assert status(history, "--max-age", "26h")["ok"]
    assert status(history, "--max-age", "0")["problems"] == ["No run has succeeded within --max-age."]
    shutil.rmtree(history / "runs")
    found = status(history, "--max-age", "26h")
    assert (found["ok"], found["last_run"], found["last_success"]) == (True, None, found["created"])


def test_a_current_version_that_lost_a_shard_is_not_well(history):
    os.unlink(shard := Dataset.open(history).files()[0])
    (problem,) = status(history)["problems"]
    assert "incomplete" in problem and os.path.basename(shard) in problem


def test_a_result_of_the_first_release_has_its_files_time(history):
    folder = history / "runs/20990101T000000Z-0123456789ab"
    folder.mkdir()
    (folder / "result.json").write_text('{"status": "failed", "error": "interrupted"}')
    assert status(history)["last_run"]["why"] == "interrupted"
    age(folder, 900 * DAY)
    assert status(history)["ok"]
    (folder / "result.json").write_text("[")
    assert "is damaged" in status(history)["last_run"]["why"]


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("build gone dataset", "gone"),
        ("build photos dataset --size huge", "--size"),
        ("build photos dataset --sise 32", "--sise"),
        ("build photos dataset --size", "--size"),
        ("build photos dataset --split-by class", "needs --split"),
        ("build photos dataset --config missing.toml", "missing.toml"),
        ("build --config misspelt.toml", "Did you mean 'source'"),
        ("build --config misspelt.toml --sise 32", "--sise"),
        ("rebuild dataset --unset sise", "Did you mean 'size'"),
    ],
)
def test_bad_input_leaves_a_result_and_prints_json(history, monkeypatch, line, why):
    monkeypatch.chdir(history.parent)
    history.with_name("misspelt.toml").write_text('sorce = "photos"\noutput = "dataset"\n')
    name, *words = line.split()
    before, earlier = snapshot(history), releases.run_ids(str(history), releases.RUNS)
    assert invoke(name, "--dry-run", *words).exit_code and snapshot(history) == before

    printed = json.loads(invoke(name, "--json", *words).stdout)
    assert (printed["status"], printed["exit_status"]) == ("failed", 2) and why in printed["error"]
    found = status(history)
    assert (found["ok"], found["last_run"]["exit_status"], found["last_run"]["why"]) == (False, 2, printed["error"])
    assert len(releases.run_ids(str(history), releases.RUNS)) == len(earlier) + 1


def test_what_is_no_dataset_gets_no_result(tmp_path):
    (tmp_path / "mine").mkdir()
    for output in ("new", "mine"):
        with pytest.raises(ShardwrightError):
            build(tmp_path / "gone", tmp_path / output)
    assert [path.name for path in tmp_path.rglob("*")] == ["mine"]
    ran = command("status", tmp_path / "mine", "--json")
    assert ran.returncode == json.loads(ran.stdout)["exit_status"] == 2 and "no published dataset" in ran.stderr


def test_a_first_build_that_was_blocked(source, output):
    (source / "cat/broken.png").write_bytes(b"\x89PNG")
    build(source, output, max_rejected=0)
    found = status(output)
    assert (found["ok"], found["version"], found["last_run"]["status"]) == (False, None, "blocked")


def test_a_running_build_is_no_failure_and_a_killed_one_is(history):
    with Held("build", history.with_name("photos"), history, "--workers", 1, at=r"open .*running/submission") as held:
        found = status(history)
        assert (found["ok"], found["under_way"]["status"]) == (True, "running")
        held.kill()
    run("prune", history, *NOW)
    found = status(history)
    assert (found["ok"], found["under_way"]) == (False, None) and "killed" in found["last_run"]["why"]


def test_a_job_that_runs_elsewhere_is_unfinished_until_it_leaves_word(history):
    root, run_id = str(history), "20990101T000000Z-0123456789ab"
    with runs.attempt(root, run_id, in_this_process=False):
        pass
    found = status(history)
    assert (found["ok"], found["under_way"]["status"]) == (True, "unfinished")
    (errors := history / "runs" / run_id / "errors").mkdir()
    (errors / "0a.json").write_text('{"input": true, "message": "No image."}')
    assert (status(history)["last_run"]["why"], status(history)["last_run"]["exit_status"]) == ("No image.", 2)
