"""`transform=` with functions that no worker could import."""

import functools
import importlib
import sys
import threading

import numpy as np
import pytest

from shardwright import ShardwrightError
from shardwright.images.preparing import transform
from support import builds

CELL = """
import numpy as np
LEVEL = {level}
def helper(image):
    return np.full_like(image, LEVEL + {more})
def edit(image, extra={extra}):
    return helper(image) + extra
"""
PIXEL = np.zeros((1, 1, 3), np.uint8)


def from_cell(level=1, more=0, extra=0, file="<cell 1>", above=""):
    names = {"__name__": "__main__"}
    exec(compile(above + CELL.format(level=level, more=more, extra=extra), file, "exec"), names)
    return names["edit"]


def run(function):
    """Its digest, and what it makes of a pixel."""
    with transform.named(function) as name:
        return transform.digest(name), int(transform.apply(name, PIXEL, None)[0, 0, 0])


class Fill:
    def __init__(self, level):
        self.level = level

    def __call__(self, image):
        return image + self.level


def test_the_digest_follows_all_that_a_function_refers_to_but_not_its_place():
    def closure(level):
        return lambda image: image + level

    functions = [from_cell(), from_cell(level=2), from_cell(more=2), from_cell(extra=3), closure(5), closure(6)]
    functions += [Fill(7), Fill(8), functools.partial(np.add, 9), functools.partial(np.add, 10)]
    digests, levels = zip(*map(run, functions), strict=True)
    assert levels == tuple(range(1, 11))
    assert len(set(digests)) == 10
    assert run(from_cell(file="<cell 9>", above="\n\n"))[0] == digests[0]


@pytest.fixture
def edit_level(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_outer.py").write_text("from own_inner import fill\n")

    def edit(level):
        (tmp_path / "own_inner.py").write_text(f"def fill(image):\n    return image + {level}\n")

    edit(1)
    yield edit
    for name in ("own_outer", "own_inner"):
        sys.modules.pop(name, None)


def test_an_edited_module_behind_a_lambda_is_run_and_changes_the_digest(edit_level):
    outer = importlib.import_module("own_outer")

    def function(image):
        return outer.fill(image)

    first = run(function)
    assert run(function) == first
    edit_level(2)
    second = run(function)
    assert (first[1], second[1]) == (1, 2)
    assert first[0] != second[0]


def test_a_named_function_that_was_edited_after_its_import_runs_as_edited(edit_level):
    importlib.import_module("own_outer")
    for level in (2, 3):
        edit_level(level)
        transform.digest("own_outer:fill")
        assert transform.apply("own_outer:fill", PIXEL, None)[0, 0, 0] == level


BEHIND = "def fill(image):\n    {}\n    return image + LEVEL\n"
IMPORTING = {
    "a value": {"own/edits.py": "from own_level import LEVEL\n" + BEHIND.format("")},
    "inside the function": {"own/edits.py": BEHIND.format("from own_level import LEVEL")},
    "through a package above": {
        "own/edits/__init__.py": BEHIND.format("from ..deep.inner import LEVEL"),
        "own/deep/inner.py": "from own_level import LEVEL",
    },
    "by the package": {
        "own/__init__.py": "import own_level",
        "own/edits.py": BEHIND.format("LEVEL = sys.modules['own_level'].LEVEL") + "import sys",
    },
    "by a call": {"own/edits.py": BEHIND.format("LEVEL = __import__('own_level').LEVEL")},
    "by a name that is worked out": {
        "own/edits.py": "levels = __import__('own_' + 'level')\n" + BEHIND.format("LEVEL = levels.LEVEL")
    },
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files into the current folder."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    yield write
    for name in [name for name in sys.modules if name.partition(".")[0] in ("own", "own_level")]:
        del sys.modules[name]


@pytest.mark.parametrize("how", IMPORTING)
def test_editing_a_module_that_a_named_function_imports_changes_its_digest_and_its_pixels(write, how):
    def run_named():
        return transform.digest("own.edits:fill"), int(transform.apply("own.edits:fill", PIXEL, None)[0, 0, 0])

    write({**IMPORTING[how], "own_level.py": "LEVEL = 1"})
    first = run_named()
    write({"unrelated.py": "LEVEL = 3"})
    assert run_named() == first
    write({"own_level.py": "LEVEL = 2"})
    second = run_named()
    assert (first[1], second[1]) == (1, 2)
    assert first[0] != second[0]


def test_an_import_that_the_function_never_runs_is_not_run(write):
    script = "fill = abs\nif __name__ == '__main__':\n    import own_level, absent, own.broken"
    write({"own/edits.py": script, "own_level.py": "raise SystemExit", "own/broken.py": "def"})
    transform.digest("own.edits:fill")
    assert "own_level" not in sys.modules


@pytest.mark.parametrize("home", ["own", "site-packages/own"])
def test_installing_other_code_for_an_imported_package_changes_the_digest(write, tmp_path, monkeypatch, home):
    def install(level):
        record = f"own_level.py,sha256={level},9\n"
        write({"site-packages/own_level.py": f"LEVEL = {level}", "site-packages/levels-1.dist-info/RECORD": record})
        return transform.digest("own.edits:fill")

    write({f"{home}/edits.py": "import own_level\nfill = lambda image: image", "site-packages/own_level.py": ""})
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    assert install(1) == install(1) != install(2)


def test_a_rebuild_decodes_again_after_an_imported_module_is_edited(write, tmp_path):
    source, out = builds.class_folders(tmp_path / "in", {"a": 2}), tmp_path / "out"
    for level in (1, 2):
        write({**IMPORTING["a value"], "own_level.py": f"LEVEL = {level}"})
        result = builds.build(source, out, encoding="raw", transform="own.edits:fill")
    assert result.decoded_because == ["the code of --transform, or code that it imports, has changed"]
    assert all(record["data"] == (builds.noise(record["key"]) + 2).tobytes() for record in builds.records(out))


def test_a_rebuild_reuses_pixels_only_while_the_function_is_the_same(tmp_path):
    source, out = builds.class_folders(tmp_path / "in", {"a": 2, "b": 2}), tmp_path / "out"
    builds.build(source, out, encoding="raw", transform=from_cell(level=1), workers=2)
    assert builds.build(source, out, encoding="raw", transform=from_cell(level=1)).status == "unchanged"
    result = builds.build(source, out, encoding="raw", transform=from_cell(level=2))
    assert [{*r["data"]} for number in (1, 2) for r in builds.records(out, version=number)] == [{1}] * 4 + [{2}] * 4
    assert "\nPublished version 2.\n  inputs   4: 4 written\n  decoded  4, none reused" in str(result)
    assert "--transform was the function edit (digest " in str(result) and "pickled" not in str(result)


def test_what_cannot_reach_the_workers_is_refused_with_the_remedy(tmp_path):
    lock = threading.Lock()
    with pytest.raises(ShardwrightError, match="cannot be sent to the workers"):
        builds.build(tmp_path, tmp_path / "out", transform=lambda image: lock and image)
    with pytest.raises(ShardwrightError, match="a module of its own"):
        builds.build(tmp_path, tmp_path / "out", transform=lambda image: image, beam_options=["--runner=FlinkRunner"])
    with transform.named(Fill(1)) as name:
        pass
    with pytest.raises(ShardwrightError, match="with that function again"):
        transform.digest(name)
