import contextlib
import random
import shutil
import threading

import pytest

from shardwright import BuildFailure, Dataset, ShardwrightError
from shardwright.history import prune as pruning
from shardwright.history import versions
from shardwright.history.status import needed
from shardwright.storage import disk
from support.builds import build, version_folder
from support.history import DAY, Held, add, age, files, run, run_json, snapshot, states

pytestmark = pytest.mark.rebuilds

NOW = ("--keep", 1, "--older-than", 0)


def left(output):
    return [number for number, state in states(output).items() if state != "pruned"]


def only_the_current_version_is_left(output):
    run("verify", output)
    rest = {path for path in files(output).values() if version_folder(output) not in path.parents}
    told = {path for run_id in needed(str(output)) for path in files(output / "runs" / run_id).values()}
    assert len({path.parent for path in told if path.parent.parent.name == "runs"}) <= 2
    assert not any("staging" in str(path.relative_to(output)) for path in told)
    return rest - told == set(output.glob("releases/*.json"))


def test_prune_keeps_the_newest(history):
    age(history, 8 * DAY)
    first = version_folder(history, 1)
    size = sum(path.stat().st_size for path in files(first).values())
    removed = run_json("prune", history, "--keep", 2)["removed"]
    assert [(folder["versions"], folder["bytes"]) for folder in removed if folder["versions"]] == [([1], size)]
    assert left(history) == [2, 3] and not first.exists()
    with pytest.raises(ShardwrightError, match="pruned"):
        Dataset.open(history, 1)
    assert "Removed version 2" in run("prune", history, "--keep", 1)
    assert only_the_current_version_is_left(history)
    result = build(history.with_name("photos"), history, shards=3, exclude="cat/000.png")
    assert (result.version, result.decoded) == (4, 0)


def test_a_dry_run_changes_nothing_and_tells_the_truth(history):
    before = snapshot(history)
    assert "Would remove version 1" in run("prune", history, *NOW, "--dry-run")
    planned = run_json("prune", history, *NOW, "--dry-run")
    assert snapshot(history) == before
    assert run_json("prune", history, *NOW) == {**planned, "dry_run": False}


def test_seven_days_of_grace(history):
    age(history, 6.9 * DAY)
    assert run_json("prune", history, "--keep", 1)["removed"] == []
    run("prune", history, "--keep", 1, "--older-than", "6d")
    assert left(history) == [3]


def test_an_old_version_that_was_current_until_lately_is_spared(history):
    age(history, 30 * DAY)
    run("rollback", history, 1)
    run("prune", history, "--keep", 1)
    assert left(history) == [1, 3, 4]


def test_pins_hold_a_folder_under_any_of_its_numbers(history):
    run("rollback", history, 1)
    assert "Version 4 is pinned" in run("pin", history)
    run("rollback", history, 3)
    assert "Kept version 1 = 4: pinned" in run("prune", history, *NOW)
    assert left(history) == [1, 3, 4, 5]
    assert "was not pinned" in run("unpin", history, 1)
    assert "no longer pinned" in run("unpin", history, 4)
    run("prune", history, *NOW)
    assert left(history) == [3, 5]


def test_a_damaged_version_does_not_push_out_the_last_good_one(history):
    next(version_folder(history).rglob("*.tfrecord")).unlink()
    run("prune", history, *NOW)
    assert states(history) == {1: "pruned", 2: "available", 3: "incomplete"}


def test_what_cannot_be_understood_is_spared(history):
    folder = version_folder(history, 1)
    (folder / "manifest.json").write_text('{"format_version": 99}')
    before = snapshot(folder)
    assert "Upgrade Shardwright" in run("prune", history, *NOW)
    assert snapshot(folder) == before


def test_versions_are_spared_when_the_releases_are_missing(history):
    shutil.rmtree(history / "releases")
    before = snapshot(history / "versions")
    run("prune", history, *NOW)
    assert snapshot(history / "versions") == before


@pytest.mark.parametrize("with_manifest", [True, False])
def test_other_peoples_files_are_spared(history, tmp_path, with_manifest):
    old, linked = version_folder(history, 1), version_folder(history, 2)
    linked.symlink_to(shutil.move(linked, tmp_path / "archive"))
    archive = snapshot(tmp_path / "archive")
    inside = ["notes.txt", "train/mine.tfrecord", "index/mine.parquet", "copy/train-00000-of-00002.tfrecord"]
    theirs = [
        history / "README",
        history / "versions/backup/manifest.json",
        history / "runs/mine/result.json",
        *(folder / name for folder in (old, history / "runs" / old.name) for name in inside),
    ]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    if not with_manifest:
        (old / "manifest.json").unlink()
    assert len(run_json("prune", history, *NOW)["foreign"]) == 2 * len(inside)
    assert all(path.exists() for path in theirs)
    assert set(files(old)) == set(inside)
    assert snapshot(tmp_path / "archive") == archive


def test_blocked_and_killed_builds_leave_nothing_that_prune_does_not_know(history):
    source = history.with_name("photos")
    add(source, "cat/more.png")
    (source / "cat/broken.png").write_bytes((source / "cat/more.png").read_bytes()[:60])
    assert build(source, history, max_rejected=0).status == "blocked"
    with Held("build", source, history, "--workers", 1, at=r"rename .*manifest\.json") as killed:
        killed.kill()
    assert run_json("prune", history, "--keep", 1)["removed"] == []
    assert run_json("prune", history, *NOW)["foreign"] == []
    assert only_the_current_version_is_left(history)


@pytest.mark.parametrize("at", [r"manifest\.json", r"\.tfrecord", r"\.pruning"])
def test_a_killed_prune_leaves_no_half_version_and_the_next_one_finishes(history, at):
    with Held("prune", history, *NOW, at=f"remove .*{at}") as killed:
        killed.kill()
    assert set(states(history).values()) <= {"available", "pruned"}
    age(history, 3600)
    run("prune", history, *NOW)
    assert only_the_current_version_is_left(history)


@pytest.mark.parametrize(("at", "status"), [(r"rename .*manifest\.json", 1), ("link .*releases/", 0)])
def test_a_build_never_publishes_shards_that_a_prune_took(history, at, status):
    with Held("build", history.with_name("photos"), history, "--workers", 1, at=at) as held:
        run("prune", history, *NOW)
        assert held.resume() == status, held.said
        assert "Traceback" not in held.said
    assert Dataset.open(history).version == 4 - status
    run("verify", history)


def interleave(monkeypatch, seed, *jobs):
    """Run the jobs in threads, one at a time, with a seeded choice of who goes on at each storage operation."""
    chance, turn = random.Random(seed), threading.Condition()
    alive, ended, running = list(range(len(jobs))), {}, seed % len(jobs)

    def give_way():
        nonlocal running
        if chance.random() < 0.15:
            running = chance.choice(alive)
            turn.notify_all()
        turn.wait_for(lambda: running == int(threading.current_thread().name))

    def work(number):
        nonlocal running
        with turn:
            turn.wait_for(lambda: running == number)
            try:
                with contextlib.suppress(ShardwrightError, BuildFailure, FileNotFoundError):
                    ended[number] = jobs[number]()
            finally:
                alive.remove(number)
                running = alive[0] if alive else None
                turn.notify_all()

    with monkeypatch.context() as patch:
        for name in ("children", "read_many", "create", "write_new", "delete"):
            real = getattr(disk, name)
            patch.setattr(disk, name, lambda *args, real=real, **kwargs: give_way() or real(*args, **kwargs))
        threads = [threading.Thread(target=work, args=(number,), name=str(number)) for number in alive]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    return ended


@pytest.mark.parametrize("claim", [versions.roll_back, versions.pin])
def test_a_race_with_prune_gives_a_whole_version_or_a_refusal(history, tmp_path, monkeypatch, claim):
    run("prune", history, "--keep", 2, "--older-than", 0)
    outcomes = set()
    for seed in range(100):
        root = str(shutil.copytree(history, tmp_path / str(seed)))
        ended = interleave(
            monkeypatch,
            seed,
            lambda root=root: claim(root, 2),
            lambda root=root: pruning.prune(root, keep=1, older_than=0, dry_run=False),
        )
        found = versions.list_versions(root)
        assert 1 in ended, seed
        assert all(version.state == "available" for version in found if version.current or version.pinned), seed
        outcomes.add((0 in ended, found[1].state))
    assert {(True, "available"), (False, "pruned")} <= outcomes
