import json
import shutil

import pytest

from shardwright import Dataset, ShardwrightError
from support.builds import build, command, shard_bytes, version_folder
from support.history import add, files, placed, run, run_json, snapshot, states


def test_versions_lists_each_release(history):
    run("pin", history, 2)
    run("rollback", history, 1)
    listed = run_json("versions", history)["versions"]
    assert [(v["version"], v["current"], v["pinned"], v["rollback_to"], v["counts"]) for v in listed] == [
        (1, False, False, None, {"train": 20}),
        (2, False, True, None, {"train": 21}),
        (3, False, False, None, {"train": 20}),
        (4, True, False, 1, {"train": 20}),
    ]
    assert listed[0]["bytes"] == sum(map(len, shard_bytes(history, 1).values()))
    assert listed[0]["fingerprint"] == listed[3]["fingerprint"] != listed[2]["fingerprint"]
    lines = run("versions", history).splitlines()
    assert lines[2].endswith("pinned") and lines[4].endswith("current, rollback to 1")


@pytest.mark.parametrize("words", ["versions", "diff", "rollback", "pin", "unpin 1", "prune --keep 1 --older-than 0"])
def test_a_folder_that_is_no_dataset_is_refused_and_left_alone(source, words):
    name, *rest = words.split()
    before = snapshot(source)
    with pytest.raises(ShardwrightError, match="holds no published dataset"):
        run(name, source, *rest)
    assert snapshot(source) == before


@pytest.mark.parametrize("name", ["diff", "rollback", "pin", "unpin"])
@pytest.mark.parametrize("number", [0, 9])
def test_an_unknown_version_is_refused(history, name, number):
    with pytest.raises(ShardwrightError, match=f"no version {number}. The current one is 3"):
        run(name, history, number)


def test_a_refusal_exits_2_without_a_traceback(history):
    ran = command("prune", history, "--keep", "1", "--older-than", "a week")
    assert ran.returncode == 2 and "7d" in ran.stderr and "Traceback" not in ran.stderr


def test_rollback_only_appends_a_release_and_its_record(history):
    before = {name: path.read_bytes() for name, path in files(history).items()}
    assert "Version 4 is current" in run("rollback", history, 1)
    after = {name: path.read_bytes() for name, path in files(history).items()}
    assert after.pop("releases/000004.json")
    assert {name: content for name, content in after.items() if not name.startswith("rollbacks/000004-")} == before
    assert Dataset.open(history).files() == Dataset.open(history, 1).files()
    assert "current already" in run("rollback", history, 1)
    assert Dataset.open(history).version == 4


def test_repeated_rollbacks_go_further_back(history):
    for expected in (2, 1):
        run("rollback", history)
        assert version_folder(history) == version_folder(history, expected)
    with pytest.raises(ShardwrightError, match="no earlier one"):
        run("rollback", history)


def test_the_run_after_a_rollback_builds_on_the_restored_version(history):
    source = history.with_name("photos")
    run("rollback", history, 2)
    assert build(source, history, shards=2).status == "unchanged"
    run("rollback", history, 1)
    assert build(source, history, shards=2).status == "blocked"
    result = build(source, history, shards=2, accept="rollback")
    assert (result.status, result.version) == ("published", 6)
    assert shard_bytes(history) == shard_bytes(history, 2)


@pytest.mark.parametrize("damage", ["manifest", "release", "folder"])
def test_rollback_rescues_a_damaged_current_version(history, damage):
    folder = version_folder(history)
    if damage == "folder":
        shutil.rmtree(folder)
    else:
        (folder / "manifest.json" if damage == "manifest" else history / "releases/000003.json").write_text("{")
    assert states(history) == {1: "available", 2: "available", 3: "unreadable"}
    with pytest.raises(ShardwrightError):
        build(history.with_name("photos"), history)
    run("rollback", history, 2)
    run("verify", history)
    assert build(history.with_name("photos"), history, shards=2).status == "unchanged"


@pytest.mark.parametrize("name", ["rollback", "pin"])
@pytest.mark.parametrize("damage", ["pruned", "no shard", "short shard", "no offsets"])
def test_only_a_whole_version_can_be_restored_or_pinned(history, name, damage):
    path = next(version_folder(history, 1).rglob("*.offsets" if damage == "no offsets" else "*.tfrecord"))
    if damage == "pruned":
        run("prune", history, "--keep", 2, "--older-than", 0)
    elif damage == "short shard":
        path.write_bytes(path.read_bytes()[:-1])
    else:
        path.unlink()
    state, before = "pruned" if damage == "pruned" else "incomplete", set(history.rglob("*"))
    assert states(history)[1] == state
    with pytest.raises(ShardwrightError, match=state):
        run(name, history, 1)
    assert set(history.rglob("*")) == before


def test_the_manifest_records_recipe_libraries_and_fingerprint(history):
    import PIL

    manifest = json.loads((version_folder(history) / "manifest.json").read_text())
    assert {"seed": 1, "shards": 2, "exclude": ["cat/000.png"]}.items() <= manifest["recipe"].items()
    assert manifest["libraries"]["pillow"] == PIL.__version__
    assert manifest["fingerprint"] == run_json("info", history)["fingerprint"]
    assert len({Dataset.open(history, number).fingerprint for number in (1, 2, 3)}) == 3


def test_a_newer_format_is_refused_and_left_alone(history):
    path = version_folder(history) / "manifest.json"
    path.write_text(json.dumps({"format_version": 99}))
    before = snapshot(history)
    for words in (["info"], ["verify"], ["diff"], ["build", history.with_name("photos")]):
        with pytest.raises(ShardwrightError, match=r"format version 99.*Upgrade"):
            run(*words, history)
    changed = {path.relative_to(history).parts[0] for path, _ in snapshot(history).items() ^ before.items()}
    assert changed == {"runs"}  # which has the failed run's result


def test_diff_names_each_kind_of_change(history):
    found = run_json("diff", history, 1, 2)
    assert [row["key"] for row in found["added"]] == ["cat/new.png", "emu/new.png"]
    assert found["removed"] == [{"key": "dog/001.png", "from": "written", "to": None}]
    assert found["changed"] == [{"key": "dog/000.png"}]
    assert found["relabelled"] == [{"key": "cat/was-dog.png", "from": "dog", "to": "cat"}]
    assert [row["from"] for row in found["renamed"]] == ["dog/002.png", "dog/003.png"]
    assert found["resplit"] == found["resampled"] == [] and found["recipe"] == {}
    assert found["counts"] == {"train": {"from": 20, "to": 21}}
    assert {name: move["to"] - move["from"] for name, move in found["class_counts"].items()} == {
        "train/cat": 2,
        "train/dog": -2,
        "train/emu": 1,
    }
    assert found["statistics"]["mean"] == {"from": Dataset.open(history, 1).mean, "to": Dataset.open(history, 2).mean}
    text = run("diff", history, 1, 2)
    assert text.startswith("Version 1 -> 2: 2 added, 1 removed, 1 changed, 1 renamed, 1 relabelled.")
    assert "-> cat/was-dog.png: dog -> cat" in text and text.count("was-dog") == 1


def test_diff_compares_the_last_two_versions_unless_told(history):
    found = run_json("diff", history)
    assert (found["from"], found["to"]) == (2, 3)
    assert found["removed"] == [{"key": "cat/000.png", "from": "written", "to": "excluded"}]
    assert found["recipe"]["seed"] == {"from": 0, "to": 1}
    assert run_json("diff", history, 1)["to"] == 3
    assert run("diff", history, 2, 2) == "Version 2 -> 2: the same records.\n"


@pytest.mark.slow
def test_diff_follows_splits_copies_and_identical_images(source, output):
    for name in "abc":
        shutil.copy(source / "dog/000.png", source / f"dog/{name}.png")
    build(source, output)
    with pytest.raises(ShardwrightError, match="only one version"):
        run("diff", output)
    (source / "dog/a.png").unlink()
    (source / "dog/b.png").rename(source / "cat/b.png")
    (source / "dog/c.png").rename(source / "dog/z.png")
    add(source, *(f"dog/\x1b[2J{i}.png" for i in range(12)))
    build(source, output, split="train=0.5,test=0.5", resplit=True, balance="oversample")

    found, now = run_json("diff", output), placed(output)
    assert (len(found["renamed"]), len(found["relabelled"]), len(found["removed"])) == (2, 1, 1)
    kept = {key: record for key, record in now.items() if "\x1b" not in key}
    assert {row["key"] for row in found["resplit"]} == {key for key in kept if kept[key]["split"] == "test"}
    assert {row["key"] for row in found["resampled"]} == {key[:-3] for key in kept if key.endswith("//2")} != set()
    text = run("diff", output)
    assert "'dog/\\x1b[2J0.png'" in text and "and 2 more" in text


def test_diff_names_a_damaged_index(history):
    path = next(version_folder(history, 2).glob("index/*"))
    path.write_bytes(b"not parquet")
    with pytest.raises(ShardwrightError, match=f"Version 2 cannot be compared.*{path.name}"):
        run("diff", history)
