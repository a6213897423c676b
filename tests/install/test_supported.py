import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CHECK = runpy.run_path(str(ROOT / "scripts/check_python.py"))


@pytest.mark.parametrize(
    ("python", "refusal"),
    [
        ("3.11 Linux aarch64", None),
        ("3.14 Linux x86_64", None),
        ("3.13 Darwin arm64", None),
        ("3.10 Linux x86_64", "needs Python 3.11 to 3.14, and this is 3.10"),
        ("3.15 Darwin arm64", "needs Python 3.11 to 3.14, and this is 3.15"),
        ("3.12 Darwin x86_64", "this Python is for Darwin x86_64"),
    ],
)
def test_which_pythons_are_supported(python, refusal):
    problem = CHECK["problem"](*python.split())
    assert refusal in problem if refusal else problem is None


def test_the_readme_states_the_range():
    oldest, *_, newest = CHECK["supported"]()
    assert f"Python {oldest} to {newest}" in (ROOT / "README.md").read_text("utf-8")


@pytest.mark.parametrize("target", ["demo", "install"])
def test_make_refuses_in_one_line_before_it_installs(tmp_path, target):
    for name in ("Makefile", "scripts", "requirements.lock", "pyproject.toml"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "sitecustomize.py").write_text("import platform\nplatform.machine = lambda: 'i686'")
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(tmp_path), "PIP_NO_INDEX": "1"}
    line = ["make", target, f"PYTHON={sys.executable}"]
    done = subprocess.run(line, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    ours, _from_make = done.stderr.splitlines()
    assert ours.startswith("Shardwright needs Linux")
    assert (done.returncode, done.stdout) == (2, "")
    assert not (tmp_path / ".venv").exists()
