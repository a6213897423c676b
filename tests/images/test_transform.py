import sys

import numpy as np
import pytest

from shardwright.errors import BuildFailure, ShardwrightError
from shardwright.images.preparing.method import method
from shardwright.images.preparing.transform import load_function
from shardwright.images.reject import Unreadable
from shardwright.options.image import ImageOptions
from support.builds import build, class_folders, command, index, noise, records
from support.images import difference, encoded, oriented, prepared, scene

MODULE = """
import sys
import numpy as np
from shardwright.images.reject import Reject

seen = []

def look(image):
    seen.append(image.copy())
    return image

def invert(image):
    return np.subtract(255, image, out=image)

def top_left(image):
    return image[:20, :20, 0]

def bright_corner(image):
    if image[0, 0, 0] < 128:
        raise Reject("dark corner")
    return 255 - image

def halve(image):
    return image / 2

def forget(image):
    pass

def crash(image):
    return image[1000]

def leave(image):
    sys.exit()

def interrupted(image):
    raise KeyboardInterrupt

def terminated(image):
    raise SystemExit(143)

def with_neighbour(image):
    import neighbour
    return image // neighbour.DIVISOR
"""


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    (tmp_path / "edits.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield tmp_path / "edits.py"
    sys.modules.pop("edits", None)
    load_function.cache_clear()


def test_it_gets_the_upright_image_at_full_size():
    content = encoded(scene(400, 560), "JPEG", "L", exif=oriented(6))
    assert prepared(content, size=8, transform="edits:look").pixels.shape == (8, 8, 3)
    assert difference(sys.modules["edits"].seen[0], prepared(content).pixels) == 0


def test_its_result_is_what_is_stored():
    array, content = scene(), encoded(scene())
    assert difference(prepared(array, transform="edits:invert").pixels, 255 - scene()) == 0
    assert difference(array, scene()) == 0
    assert prepared(content, transform="edits:invert").payload != content
    assert prepared(content, transform="edits:look").payload == content
    assert difference(prepared(content, transform="edits:top_left", size=20).pixels, scene()[:20, :20, [0] * 3]) == 0
    assert prepared(array, transform="edits:halve").pixels.dtype == np.float64


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("edits:bright_corner", Unreadable, "^transform: dark corner$"),
        ("edits:halve", ShardwrightError, r"returned float64. End it with .astype\('uint8'\)"),
        ("edits:forget", ShardwrightError, "returned NoneType"),
        ("edits:crash", BuildFailure, r"edits:crash raised IndexError.*edits.py, line \d+"),
        ("edits:leave", BuildFailure, r"edits:leave raised SystemExit \(.*edits.py, line \d+"),
    ],
)
def test_what_goes_wrong_in_it_is_named(name, error, message):
    with pytest.raises(error, match=message):
        prepared(encoded(scene()), transform=name)


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent:f", "No module named 'absent'"), ("edits:absent", "no function 'absent'"), ("edits:seen", "no function")],
)
def test_a_missing_function_is_found_early(name, message):
    with pytest.raises(ShardwrightError, match=message):
        method(ImageOptions(transform=name))


def test_the_method_follows_the_module_s_source(module):
    before = method(ImageOptions(transform="edits:invert"))
    module.write_text(MODULE.replace("255", "254"))
    after = method(ImageOptions(transform="edits:invert"))
    assert {name for name in before if before[name] != after[name]} == {"transform"}


def test_a_crash_publishes_nothing(tmp_path):
    with pytest.raises(BuildFailure, match="edits:crash"):
        build(class_folders(tmp_path / "in", {"a": 2}), tmp_path / "out", transform="edits:crash")
    assert not list(tmp_path.glob("out/releases/*"))


def test_a_function_that_exits_fails_the_command(tmp_path):
    class_folders(tmp_path / "in", {"a": 2})
    done = command("build", "in", "out", "--transform", "edits:leave", "--workers", 2)
    assert done.returncode == 1
    assert "SystemExit" in done.stderr
    assert not list(tmp_path.glob("out/releases/*"))


def test_a_module_that_exits_as_it_loads_is_named(module):
    module.write_text("import sys\nsys.exit(0)")
    with pytest.raises(ShardwrightError, match=r"cannot be imported: SystemExit: 0 \(.*edits.py, line 2"):
        method(ImageOptions(transform="edits:look"))


@pytest.mark.parametrize(("name", "error"), [("interrupted", KeyboardInterrupt), ("terminated", SystemExit)])
def test_a_signal_is_not_blamed_on_it(name, error):
    with pytest.raises(error):
        prepared(scene(), transform=f"edits:{name}")


def test_the_current_folder_is_on_the_path_only_while_it_runs(tmp_path):
    (tmp_path / "neighbour.py").write_text("DIVISOR = 2")
    before = [*sys.path]
    assert difference(prepared(scene(), transform="edits:with_neighbour").pixels, scene() // 2) == 0
    assert sys.path == before
    del sys.modules["neighbour"]


def test_worker_processes_find_it_in_the_current_folder(tmp_path):
    class_folders(tmp_path / "in", {"a": 6, "b": 6})
    flags = ["--transform", "edits:bright_corner", "--workers", 2, "--encoding", "raw", "--max-rejected", 1]
    done = command("build", "in", "out", *flags)
    assert done.returncode == 0, done.stderr
    rows = index("out")
    bright = {key for key in rows if noise(key)[0, 0, 0] >= 128}
    assert {r["key"]: r["data"] for r in records("out")} == {key: (255 - noise(key)).tobytes() for key in bright}
    assert {(rows[key]["fate"], rows[key]["reason"]) for key in rows.keys() - bright} == {
        ("rejected", "transform: dark corner")
    }
