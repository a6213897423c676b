import os
import shutil
import site
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import shardwright
from shardwright.demo import lay_out
from shardwright.errors import ShardwrightError
from support.builds import command, index, records

PROJECT = Path(__file__).parents[2]


def test_the_demo_builds_balances_and_reads_quietly(tmp_path):
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "CUDA_"))}
    done = command("demo", cwd=tmp_path, env=plain)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Published version 1" in done.stdout
    assert "float32 (32, 28, 28, 1)" in done.stdout
    dataset = tmp_path / "shardwright-demo/dataset"
    assert Counter(record["label"] for record in records(dataset)) == dict.fromkeys(range(10), 48)
    rows = index(dataset)
    assert rows["coat/interrupted download.png"]["reason"].startswith("cut off")
    assert Counter(row["fate"] for row in rows.values()) == {
        "written": 480 + 210,
        "balanced_out": 360,
        "rejected": 1,
        "duplicate": 1,
    }


def test_a_second_run_keeps_the_user_s_edits(tmp_path):
    images = lay_out(tmp_path)
    (images / "bag/000.png").write_bytes(b"edited")
    (images / "bag/001.png").unlink()
    untouched = (images / "bag/002.png").stat().st_mtime_ns
    lay_out(tmp_path)
    assert (images / "bag/000.png").read_bytes() == b"edited"
    assert (images / "bag/001.png").exists()
    assert (images / "bag/002.png").stat().st_mtime_ns == untouched


@pytest.mark.parametrize("output", [".", "notes.txt"])
def test_a_user_s_own_folder_is_refused(tmp_path, output):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ShardwrightError, match="holds something else"):
        lay_out(tmp_path / output)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("notes.txt", "mine")]


def test_the_sample_is_under_a_megabyte():
    assert 100_000 < (Path(shardwright.__file__).parent / "demo/fashion-mnist.npz").stat().st_size < 1_000_000


def run(*line, **options):
    done = subprocess.run(list(map(str, line)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.skipif(not (PROJECT / ".git").exists() or not shutil.which("git"), reason="needs a git checkout")
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_beside_a_user_s_transforms_py(tmp_path, origin):
    environment, home = tmp_path / "environment", tmp_path / "home"
    python = environment / "bin/python"
    run(sys.executable, "-m", "venv", environment)
    # A folder that a .pth file names lends its packages, but its own .pth files, such as the checkout's, are not run.
    packages = Path(run(python, "-c", "import site; print(site.getsitepackages()[0])").strip())
    run(python, "-m", "pip", "uninstall", "--yes", "setuptools")  # ensurepip's is older than the project allows
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    requirement = f"git+{PROJECT.as_uri()}"
    if origin == "wheel":  # by way of a source distribution
        run("git", "clone", PROJECT, tmp_path / "clone")
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, tmp_path / "clone")
        (requirement,) = tmp_path.glob("*.whl")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    run(python, "-m", "pip", "install", *offline, requirement)

    home.mkdir()
    for name in ("transforms", "pipelines"):
        (home / f"{name}.py").write_text("raise SystemExit('the user\\'s own module was imported')")
    found = run(python, "-c", "import shardwright.pipelines.running.local as m; print(m.__file__)", cwd=home)
    assert Path(found.strip()).resolve().is_relative_to(packages.resolve())
    assert "Published version 1" in run(environment / "bin/shardwright", "demo", cwd=home)
    assert "Unchanged" in run(python, "-m", "shardwright", "demo", cwd=home)
    run(environment / "bin/shardwright", "build", "shardwright-demo/images", "out", "--workers", 2, cwd=home)
