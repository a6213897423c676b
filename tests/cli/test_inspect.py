import json
import shlex

import pytest
from click.testing import CliRunner

from shardwright.cli import shardwright
from support import sources as make
from support.builds import class_folders, noise, save


def run(*words):
    done = CliRunner().invoke(shardwright, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    class_folders(tmp_path / "my photos", {"train/cat": 4, "train/dog": 2, "test": 1})
    save(tmp_path / "my photos/train/dog/big.png", noise("big", 20, 30)[..., 0])
    return "my photos"


def test_inspect_tells_the_reading_and_writes_nothing(photos, tmp_path):
    before = sorted(tmp_path.rglob("*"))
    found = json.loads(run("inspect", photos, "--json", "--exclude", "*/cat/000.png"))
    assert (found["format"], found["splits"], found["complete"]) == ("folders", {"train": 6, "test": 1}, True)
    assert (found["classes"], found["unlabelled"]) == ({"cat": {"train": 3}, "dog": {"train": 3}}, {"test": 1})
    assert found["images"]["sizes"] == {"10x12": 6, "20x30": 1} and found["images"]["bands"] == {"3": 6, "1": 1}
    assert found["images"]["depths"] == {"uint8": 7} and "no class folders in test" in found["doubts"][0]
    assert sorted(tmp_path.rglob("*")) == before


def test_its_command_builds_what_it_showed_and_opens_with_the_same_line(photos):
    shown = run("inspect", photos, "--sample", "0.5", "--workers", "1").splitlines()
    assert "  classes    2: cat 2, dog 2" in shown
    built = run(*shlex.split(shown[-1])[1:]).splitlines()
    assert built[0].endswith(shown[0].removeprefix("Reading ")) and "  records  train 4, test 1" in built


def test_large_folders_are_counted_exactly_from_their_names(tmp_path):
    image = make.png("any")
    files = {f"{name}/{i}.png": image for name, size in (("a", 200), ("b", 150)) for i in range(size)}
    make.write(tmp_path, files | {"b/.hidden.png": image, "b/notes.md": "text"})
    found = json.loads(run("inspect", str(tmp_path), "--json", "--exclude", "b/7?.png"))
    assert found["classes"] == {"a": {"train": 200}, "b": {"train": 140}} and sum(found["left_out"].values()) == 12


def test_inspect_shows_containers_and_label_files(tmp_path):
    make.write(tmp_path / "idx", make.idx_pair("t10k", make.noise(3)[..., 0], [1, 0, 1]))
    found = json.loads(run("inspect", str(tmp_path / "idx"), "--json"))
    assert (found["format"], found["classes"]) == ("idx", {"0": {"test": 1}, "1": {"test": 2}})
    tables = {"metadata.csv": "file_name,label\n1.png,a\n2.png,b\n", "old.csv": "id,kind\n1,b\n2,a\n"}
    source = make.write(make.write(tmp_path / "in", ["1.png", "2.png"]), tables)
    files = json.loads(run("inspect", str(source), "--json"))["label_files"]
    assert {kind: [path.rpartition("/")[2] for path in paths] for kind, paths in files.items()} == {
        "used": ["metadata.csv"],
        "unused": ["old.csv"],
    }
