import shutil

import pytest

from support.builds import build, class_folders
from support.history import add, move


@pytest.fixture
def source(tmp_path):
    return class_folders(tmp_path / "photos", {"cat": 8, "dog": 12})


@pytest.fixture
def output(tmp_path):
    return tmp_path / "dataset"


@pytest.fixture(scope="session")
def _three_versions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    source, output = class_folders(folder / "photos", {"cat": 8, "dog": 12}), folder / "dataset"
    build(source, output, shards=2)
    add(source, "cat/new.png", "emu/new.png")
    add(source, "dog/000.png", look="edited")
    (source / "dog/001.png").unlink()
    move(source, "dog/002.png", "cat/was-dog.png")
    move(source, "dog/003.png", "dog/renamed.png")
    build(source, output, shards=2)
    build(source, output, shards=2, seed=1, exclude="cat/000.png")
    return folder


@pytest.fixture
def history(_three_versions, tmp_path):
    """A dataset of three versions, with its source beside it in `photos`."""
    return shutil.copytree(_three_versions, tmp_path / "history") / "dataset"
