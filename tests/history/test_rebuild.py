"""`shardwright rebuild`, and what a build says when its recipe is not the previous version's."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from shardwright import Dataset, ShardwrightError
from shardwright.cli.build import build as build_command
from shardwright.format.version import Version
from shardwright.history.recipes import StoredRecipe
from shardwright.options.commands import words
from shardwright.options.recipe import Recipe
from support.builds import build, class_folders, version_folder
from support.history import add, run, run_json

ONE = ("--workers", 1)


def repeated(output, source=None, unset=(), **given):
    return StoredRecipe.of(Version.open(output)).repeated(source, given, unset)


def edit_manifest(output, edit):
    path = version_folder(output) / "manifest.json"
    edit(manifest := json.loads(path.read_text()))
    path.write_text(json.dumps(manifest))


def test_the_stored_recipe_is_repeated_and_a_change_is_said_first(source, output, monkeypatch):
    monkeypatch.chdir(source.parent)
    build("photos", "dataset", size=8, split="train=0.5,test=0.5", resplit=True, dedupe=True, accept="rejected")
    monkeypatch.chdir(source)
    add(source, "cat/new.png")
    found = run_json("rebuild", output, *ONE)
    assert (found["status"], found["decoded"], found["recipe_changes"]) == ("published", 1, [])
    assert Dataset.open(output).shape == (8, 8, 3)

    said = run("rebuild", output, "--size", "6x4", "--unset", "dedupe", *ONE).splitlines()
    assert said[:4] == [
        "The recipe differs from the current version's:",
        "  --size was 8x8 and is 6x4",
        "  --dedupe was on and is off",
        "From the stored recipe: --split train=0.5,test=0.5 --accept rejected",
    ]
    assert repeated(output)[1]["size"] == [6, 4]

    forgetful = build(source, output, split="train=0.5,test=0.5", accept="rejected", dry_run=True)
    assert str(forgetful).splitlines()[1] == "  --size was 6x4 and is not given"


def test_an_unchanged_run_stores_its_source_and_thresholds(history):
    moved = shutil.move(history.with_name("photos"), history.with_name("moved"))
    found = run_json("rebuild", history, "--source", moved, "--max-shrink", 0.5, "--min-age", "0.001s", *ONE)
    assert found["status"] == "unchanged" and found["recipe_changes"][0].endswith(f"and is {moved}")
    run("prune", history, "--keep", 2, "--older-than", 0)
    options = {"shards": 2, "seed": 1, "exclude": ["cat/000.png"], "max_shrink": 0.5, "min_age": 0.001}
    assert repeated(history) == (str(moved), options)
    run("rollback", history, 2)
    assert repeated(history)[1] == {"shards": 2}


def test_a_version_of_the_first_release_is_told_what_to_type(tmp_path):
    output = shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", tmp_path / "my data")
    with pytest.raises(ShardwrightError, match="no stored source") as refusal:
        run("rebuild", output)
    _, *line = shlex.split(str(refusal.value).rpartition(": ")[2])
    before = Dataset.open(output)
    source = class_folders(tmp_path / "photos", dict.fromkeys(before.classes, 10))
    run(*(source if word == "SOURCE" else word for word in line), *ONE)
    assert (Dataset.open(output).version, Dataset.open(output).shape) == (2, before.shape)
    assert repeated(output)[0] == str(source)


def test_a_stored_recipe_imports_nothing_and_sets_no_run_option(history, monkeypatch):
    monkeypatch.chdir(history.parent)
    Path("planted.py").write_text("open('imported', 'w').close()\ndef same(pixels): return pixels\n")
    edit_manifest(history, lambda manifest: manifest["recipe"].update(transform="planted:same", no_reuse=True))
    with pytest.raises(ShardwrightError, match=r"name it again: shardwright rebuild .* --transform planted:same"):
        run("rebuild", history)
    assert not Path("imported").exists()
    assert repeated(history, transform="planted:same")[1].keys() == {"shards", "seed", "exclude", "transform"}
    assert "transform" not in repeated(history, unset=["transform"])[1]
    edit_manifest(history, lambda manifest: manifest["recipe"].update(sharpen=2))
    with pytest.raises(ShardwrightError, match=r"--sharpen.*Upgrade"):
        repeated(history)


def test_what_was_only_in_memory_is_not_repeated(source, output, tmp_path):
    import pandas

    build((np.zeros((4, 2, 2), np.uint8), np.arange(4) % 2), tmp_path / "arrays")
    with pytest.raises(ShardwrightError, match="no stored source"):
        repeated(tmp_path / "arrays")
    labels = pandas.DataFrame({"file": ["cat/000.png", "dog/000.png"], "label": ["a", "b"]})
    build(source, output, labels=labels)
    with pytest.raises(ShardwrightError, match="DataFrame"):
        repeated(output)
    assert build(source, output, labels=labels, dry_run=True).recipe_changes == []


def test_beam_options_are_not_stored(source, output):
    build(source, output, beam_options=["--job_name=hunter2"])
    assert not any(b"hunter2" in path.read_bytes() for path in output.rglob("*.json"))


@pytest.mark.parametrize("url", ["s3://me:hunter2@bucket/x.csv", "https://127.0.0.1/x.csv?signature=hunter2"])
@pytest.mark.parametrize("flag", ["--source", "--labels", "--exclude-from", "--relabel", "--reviewed", "--config"])
def test_a_refused_url_leaves_no_secret_in_the_runs_result(history, flag, url):
    with pytest.raises(ShardwrightError) as refusal:
        run("rebuild", history, flag, url, *ONE)
    assert "hunter2" not in str(refusal.value)
    assert not any(b"hunter2" in path.read_bytes() for path in history.rglob("*.json"))


def test_a_recipe_reads_back_from_its_record_and_from_its_flags():
    recipe = Recipe.parse(
        {
            "size": "6x4",
            "fit": "pad",
            "background": "navy",
            "shape": "2x3",
            "split": "train=0.7,test=0.3",
            "labels": ["train=/a.csv", "/b c.csv"],
            "exclude": ["a,b", "*.gif"],
            "class_map": "a=b,c=d",
            "keep_columns": "x,y",
            "balance": 7,
            "drop": "leak,quality",
            "dedupe": True,
            "max_rejected": 0,
        }
    )
    defaults = Recipe.parse({}).record()
    recorded = {
        name: value for name, value in json.loads(json.dumps(recipe.record())).items() if value != defaults[name]
    }
    typed = build_command.make_context("build", list(words(recorded))).params
    assert Recipe.parse(recorded) == Recipe.parse({name: typed[name] for name in recorded}) == recipe
