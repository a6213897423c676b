"""The README's PyTorch loop, as it stands."""

import pytest

import shardwright
from support.builds import class_folders
from support.manual import blocks, run_code, run_commands

pytestmark = [pytest.mark.slow, pytest.mark.frameworks]


def test_the_pytorch_loop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    class_folders(tmp_path / "photos", {"cat": 10, "dog": 15})
    run_commands(blocks("README.md", "sh")[1])
    last = run_code(blocks("README.md", "python")[1], data=shardwright.Dataset.open("dataset"))
    assert last["images"].shape == (16, 3, 128, 128) and 0.9 < last["images"].max() <= 1
    assert sorted(last["labels"].tolist()) == [0] * 8 + [1] * 8
