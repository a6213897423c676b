"""A damaged record of versions: nothing is deleted or numbered twice, and the advice that is given works."""

import json
import os
import shutil

import pytest

from shardwright import Dataset, ShardwrightError
from shardwright.format import releases
from support.builds import build, version_folder
from support.history import age, run, run_json, snapshot, states

pytestmark = pytest.mark.rebuilds

NOW = ("--keep", 1, "--older-than", 0)


def entry(root, number):
    return root / f"releases/{number:06d}.json"


def folders(root):
    return {number: version_folder(root, number) for number, state in states(root).items() if state == "available"}


def forget(root, *, results, numbers):
    """Remove the runs' results as a prune does, and the manifests' numbers, which older manifests lack."""
    if results:
        shutil.rmtree(root / "runs")
    for path in root.glob("versions/*/manifest.json") if numbers else ():
        times, manifest = path.stat(), json.loads(path.read_text())
        del manifest["release"]
        path.write_text(json.dumps(manifest))
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def refused_prune(root):
    before = snapshot(root)
    result = run_json("prune", root, *NOW)
    assert result["removed"] == [] and snapshot(root) == before
    return result["damage"]


DAMAGE = {
    "pinned entry deleted": lambda root: entry(root, 2).unlink(),
    "first entry emptied": lambda root: entry(root, 1).write_text(""),
    "newest entry deleted": lambda root: entry(root, 3).unlink(),
    "newest entry cut": lambda root: entry(root, 3).write_text('{"number": 3'),
    "all lost": lambda root: shutil.rmtree(root / "releases"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(("results", "numbers"), [(False, True), (True, False)])
def test_prune_waits_until_mend_has_brought_every_version_back(history, damage, results, numbers):
    run("pin", history, 2)
    forget(history, results=results, numbers=numbers)
    before = folders(history)
    DAMAGE[damage](history)
    assert f"shardwright mend {history}" in refused_prune(history)

    damaged = snapshot(history)
    assert "Would write" in run("mend", history, "--dry-run") and snapshot(history) == damaged
    run("mend", history)
    assert folders(history) == before
    assert "No release entry is missing" in run("mend", history)
    assert run_json("prune", history, *NOW)["damage"] is None
    assert states(history) == {1: "pruned", 2: "available", 3: "available"}


@pytest.mark.parametrize("damage", DAMAGE)
def test_folders_that_do_not_know_their_numbers_get_them_by_their_order(history, damage):
    forget(history, results=True, numbers=True)
    before = folders(history)
    DAMAGE[damage](history)
    assert "shardwright mend" in refused_prune(history)
    run("mend", history)
    assert folders(history) == before


@pytest.mark.parametrize("damage", ["newest entry deleted", "newest entry cut", "all lost"])
def test_a_build_never_uses_a_number_twice(history, damage):
    source = history.with_name("photos")
    run("prune", history, "--keep", 2, "--older-than", 0)
    DAMAGE[damage](history)
    before = snapshot(history)
    with pytest.raises(ShardwrightError, match="shardwright mend"):
        build(source, history)
    changed = {path.relative_to(history).parts[0] for path, _ in snapshot(history).items() ^ before.items()}
    assert changed == {"runs"}  # which has the failed run's result
    run("mend", history)
    result = build(source, history, shards=3, exclude="cat/000.png")
    assert (result.version, result.decoded) == (4, 0)
    run("verify", history)


def test_a_rollback_never_uses_a_number_twice(history):
    entry(history, 3).unlink()
    with pytest.raises(ShardwrightError, match="shardwright mend"):
        run("rollback", history, 1)


def test_a_pinned_rollback_whose_entry_is_lost_holds_every_version(history):
    run("rollback", history, 1)
    run("pin", history)
    run("rollback", history, 3)
    entry(history, 4).unlink()
    with pytest.raises(ShardwrightError, match="shardwright mend"):
        Dataset.open(history, 4)
    assert "Version 4: unknown" in run("mend", history)
    assert f"shardwright unpin {history} 4" in refused_prune(history)
    run("pin", history, 1)
    run("unpin", history, 4)
    run("prune", history, *NOW)
    assert list(folders(history)) == [1, 3, 5]


def test_a_current_rollback_whose_entry_is_damaged_is_not_guessed(history):
    run("rollback", history, 1)
    entry(history, 4).write_text("")
    run("mend", history)
    assert "rollback" in refused_prune(history)
    with pytest.raises(ShardwrightError, match="rollback"):
        Dataset.open(history)
    run("rollback", history, 1)
    run("prune", history, *NOW)
    assert list(folders(history)) == [1, 5]


def test_versions_from_before_a_fresh_start_come_back_without_becoming_current(history):
    before = folders(history)
    shutil.rmtree(history / "releases")
    releases.append(str(history), releases.Release(number=1, id=before[3].name, created=releases.now()))
    forget(history, results=True, numbers=True)
    assert "No release entry names" in refused_prune(history)
    run("mend", history)
    assert folders(history) == {1: before[3], 2: before[1], 3: before[2], 4: before[3]}


@pytest.mark.parametrize("marked", [True, False])
def test_a_first_build_that_died_just_before_publishing_needs_no_mending(source, output, monkeypatch, marked):
    def copy_as_it_is(root, release):
        shutil.copytree(root, output, ignore=None if marked else shutil.ignore_patterns("*.holding"))

    with monkeypatch.context() as patch:
        patch.setattr(releases, "append", copy_as_it_is)
        build(source, output.with_name("original"))
    age(output, 3600)
    assert list(output.glob("versions/*/manifest.json"))
    assert build(source, output).version == 1
    assert run_json("prune", output, *NOW)["damage"] is None
    assert list(output.glob("versions/*")) == [version_folder(output)]


def test_an_absurd_number_is_refused_at_once(history):
    (history / "pins").mkdir()
    (history / "pins/20260105120000").touch()
    with pytest.raises(ShardwrightError, match="numbered 20260105120000"):
        run("mend", history)
