"""The commands and code that the manual shows, run as they stand. Sources and training have tests of their own."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from shardwright import Dataset
from shardwright.cli import shardwright
from shardwright.options.recipe import Recipe, read_config
from shardwright.options.validation import CheckOptions
from support.builds import build, class_folders, noise, records, save
from support.manual import ROOT, blocks, run_code, run_commands

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return class_folders(tmp_path / "photos", {"cat": 10, "dog": 15})


def test_readme(photos):
    import keras

    run_commands(blocks("README.md", "sh")[1])
    model = keras.Sequential([keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(2, activation="softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    (code,) = blocks("README.md", "python")
    assert run_code(code, model=model)["info"].class_counts("train") == [8, 8]
    assert model.optimizer.iterations.numpy() == 2


def test_recipes_and_reading_without_shardwright(photos):
    Path("recipe.toml").write_text(*blocks("docs/recipe.md", "toml"))
    for i in range(20):
        save(Path(f"scans/lung/patient{i // 2}_{i}.png"), noise(str(i)))
    run_commands(*blocks("docs/recipe.md", "sh"))
    held_out = [record["key"].partition("_")[0] for record in records("by-patient", "test")]
    assert (len(held_out), len(set(held_out))) == (4, 2)
    assert run_code(*blocks("docs/recipe.md", "python"))["result"].splits == {"train": 16, "validation": 5}
    read = run_code(*blocks("docs/format.md", "python"))["train"].as_numpy_iterator()
    assert [(image.tobytes(), label) for image, label in read] == [(r["data"], r["label"]) for r in records("out")]


def test_a_transform(photos):
    Path("edits.py").write_text(*blocks("docs/images.md", "python"))
    run_commands(*blocks("docs/images.md", "sh"))
    assert not any(np.frombuffer(r["data"], np.uint8).reshape(128, 128, 3)[:64, :64].any() for r in records("out"))


def test_versions(photos):
    build(photos, "dataset")
    save(photos / "cat/new.png", noise("new"))
    build(photos, "dataset")
    run_commands("".join(blocks("docs/rebuilds.md", "sh")))
    assert (Dataset.open("dataset").version, Dataset.open("dataset").counts) == (3, {"train": 25})


def test_thresholds_and_metrics(photos):
    Path("recipe.toml").write_text(*blocks("docs/validation.md", "toml"))
    shown = Recipe.parse(read_config("recipe.toml")).part(CheckOptions)
    assert shown == CheckOptions(fail_on="leak,label_conflict", accept="schema")
    *_, code = blocks("docs/validation.md", "python")
    assert "metrics" in run_code(code, embeddings=np.eye(4), labels=[0, 0, 1, 1])


@pytest.mark.slow
def test_validate(photos):
    pytest.importorskip("tfx_bsl")
    build(photos, "out", size=28, color="gray")
    shutil.copytree(Path(Dataset.open("out").files()[0]).parent, "records")
    run_commands(*blocks("docs/validation.md", "sh"))
    assert Path("checked/report.html").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_flags_exist(page):
    text = page.read_text()
    links = re.findall(r"\]\(([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    if page.name not in ("benchmarks.md", "scale.md"):  # which show other programs' flags too
        commands = [shardwright.get_command(None, name) for name in shardwright.list_commands(None)]
        flags = {"--help", *(flag for found in commands for option in found.params for flag in option.opts)}
        assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text)) <= flags
