"""The benchmarks count no time for a wrong output."""

import importlib
import sys
from pathlib import Path

import pytest

from support.builds import noise
from support.images import encoded, prepared


@pytest.fixture
def outputs(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    yield importlib.import_module("outputs")
    for name in ("outputs", "inputs", "harness"):
        del sys.modules[name]


def test_wrong_photos_are_noticed(outputs, tmp_path):
    records = []
    for number in range(3):
        key = outputs.inputs.photo_key(number)
        content = encoded(noise(key, 3, 4).repeat(20, axis=0).repeat(20, axis=1), "JPEG")
        (tmp_path / key).parent.mkdir()
        (tmp_path / key).write_bytes(content)
        records.append((key, number, prepared(content, size=32, encoding="jpeg").payload))
    outputs.check_photos(records, tmp_path, 3, 32, decibels=30)
    (key, label, data), *rest = records
    for wrong, problem in [
        (rest, "missing"),
        ([*records, records[0]], "repeated"),
        ([(key, label + 1, data), *rest], "is wrong"),
        ([(key, label, rest[0][2]), *rest], "dB from"),
    ]:
        with pytest.raises(SystemExit, match=problem):
            outputs.check_photos(wrong, tmp_path, 3, 32, decibels=30)


def test_wrong_copies_are_noticed(outputs, tmp_path):
    (tmp_path / "cats").mkdir()
    records = [(f"cats/{name}.jpg", 0, encoded(noise(name, 8, 8), "JPEG")) for name in "ab"]
    for key, _, content in records:
        (tmp_path / key).write_bytes(content)
    outputs.check_copies(records, tmp_path)
    first, second = records
    for wrong, problem in [([first], "missing"), ([first, (*second[:2], first[2])], "differs")]:
        with pytest.raises(SystemExit, match=problem):
            outputs.check_copies(wrong, tmp_path)


def test_cpu_time_includes_a_worker(outputs):
    worker = "import time\nwhile time.process_time() < 0.2: pass"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {worker!r}])"
    assert outputs.measure([sys.executable, "-c", parent]).cpu >= 0.2


def test_a_failed_command_has_no_time(outputs):
    with pytest.raises(SystemExit, match="exit status 3"):
        outputs.measure([sys.executable, "-c", "raise SystemExit(3)"])
