"""The wheel in an environment that has only what it asks for. The product runs in processes that cannot see pytest."""

import ast
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import botocore.session
import pytest

import shardwright
from support.builds import class_folders
from support.images import HEIC
from support.scale import free_port, isolate, server

pytestmark = pytest.mark.installed

PACKAGE = Path(shardwright.__file__).parent
PYTHON = [sys.executable, "-P", "-c"]
SHARDWRIGHT = Path(sys.executable).with_name("shardwright")
OPTIONAL = {"IPython", "huggingface_hub", "pydicom", "safetensors", "torch", "transformers", "tfx_bsl"}
LOAD = """
import sys, shardwright
batches = shardwright.load(sys.argv[1], "train", batch_size=2, shuffle=True, epochs=1, augment="cifar")
print(sorted(int(label) for _, labels in batches for label in labels))
"""


def run(*line, status=0, **options):
    done = subprocess.run(list(map(str, line)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def imports(node):
    """The modules that code imports when it runs, in functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and not node.level:
        yield node.module
    elif not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


@pytest.fixture
def photos(tmp_path):
    return class_folders(tmp_path / "photos", {"cat": 3, "dog": 3})


def test_installed_copy_is_the_one_under_test_and_has_no_test_tools():
    assert PACKAGE.resolve().parent == Path(sysconfig.get_path("purelib")).resolve()
    found = "from importlib.util import find_spec; print(*filter(find_spec, ['pytest', 'moto', 'pillow_heif']))"
    assert run(*PYTHON, found).stdout.split() == []


def test_installed_dependencies_cover_every_import():
    names = {name for path in PACKAGE.rglob("*.py") for name in imports(ast.parse(path.read_bytes()))}
    needed = sorted(name for name in names if name.partition(".")[0] not in {"shardwright", *OPTIONAL})
    assert "tensorflow" in needed
    run(*PYTHON, "\n".join(f"import {name}" for name in needed))


def test_installed_demo_builds_and_reads_quietly(tmp_path):
    done = run(SHARDWRIGHT, "demo", cwd=tmp_path)
    assert "Published version 1" in done.stdout
    assert "float32 (32, 28, 28, 1)" in done.stdout
    assert done.stderr == ""


def test_installed_copy_builds_on_s3_and_loads_from_there(photos, monkeypatch):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    isolate(monkeypatch, AWS_ENDPOINT_URL=url, AWS_ACCESS_KEY_ID="dummy", AWS_SECRET_ACCESS_KEY="dummy")
    moto = [os.environ["SHARDWRIGHT_TEST_MOTO_PYTHON"], "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    with server(moto, port):
        botocore.session.Session().create_client("s3").create_bucket(Bucket="bucket")
        run(SHARDWRIGHT, "build", photos, "s3://bucket/dataset", "--size", 32, "--workers", 2)
        run(SHARDWRIGHT, "verify", "s3://bucket/dataset")
        assert run(*PYTHON, LOAD, "s3://bucket/dataset").stdout.strip() == "[0, 0, 0, 1, 1, 1]"


def test_installed_copy_says_what_heic_needs(photos, tmp_path):
    (photos / "cat/phone.heic").write_bytes(HEIC)
    done = run(SHARDWRIGHT, "build", photos, tmp_path / "dataset", "--size", 8, "--workers", 2, status=2)
    assert "pip install pillow-heif" in " ".join(done.stderr.split())
