"""After every fault the current version verifies, and the next build succeeds with no cleaning by hand."""

import functools
import os
import random
import resource
import shutil
import signal
import subprocess

import pytest

import shardwright
from shardwright import Dataset, ShardwrightError
from support.builds import build, class_folders, command, index, shard_bytes, version_folder
from support.history import Held, add, files, placed, run, run_json

pytestmark = pytest.mark.rebuilds

SHARD = r"rename .*\.tfrecord"
RELEASE = "link .*releases/"


class Night:
    """A published version, a source that has changed since, and the shards that a faultless rebuild gives."""

    def __init__(self, folder, keep_shards):
        self.keep_shards = keep_shards
        self.source = class_folders(folder / "photos", {"cat": 8, "dog": 12})
        self.output = folder / "dataset"
        self.build()
        class_folders(self.source, {"emu": 30})
        if keep_shards:  # so that one shard is written again, and two are kept
            (self.source / "cat/000.png").rename(self.source / "cat/renamed.png")
        self.first = shard_bytes(self.output)
        twin = shutil.copytree(self.output, folder / "twin")
        assert build(self.source, twin, shards=3, keep_shards=keep_shards).kept_shards == (2 if keep_shards else None)
        self.second = shard_bytes(twin)

    def build(self, **options):
        return build(self.source, self.output, shards=3, keep_shards=self.keep_shards, **options)

    def arguments(self, workers=1):
        keep = ["--keep-shards"] * self.keep_shards
        return "build", self.source, self.output, "--shards", 3, "--workers", workers, *keep

    def recover(self):
        run("verify", self.output)
        assert shard_bytes(self.output) in (self.first, self.second)
        result = self.build()
        assert result.version == 2 and shard_bytes(self.output) == self.second
        run("verify", self.output)
        return result


@pytest.fixture(scope="module")
def _night(tmp_path_factory):
    @functools.cache
    def make(keep_shards):
        night = Night(tmp_path_factory.mktemp("night"), keep_shards)
        return night, night.output

    return make


@pytest.fixture
def night(_night, output, request):
    night, original = _night(getattr(request, "param", False))
    night.output = shutil.copytree(original, output)
    return night


KEEPING = pytest.param(True, id="keep-shards", marks=pytest.mark.slow)
either_way = pytest.mark.parametrize("night", [pytest.param(False, id="default"), KEEPING], indirect=True)


@pytest.mark.parametrize("night", [True], ids=["keep-shards"], indirect=True)
def test_a_build_killed_between_two_links_harms_no_version(night):
    with Held(*night.arguments(), at=r"link .*versions/.*/train/", nth=2) as held:
        held.kill()
    assert run_json("prune", night.output, "--keep", 1, "--older-than", 0)["foreign"] == []
    assert night.recover().kept_shards == 2


@either_way
def test_a_killed_builds_preparation_is_reused_and_its_workers_end(night):
    with Held(*night.arguments(workers=2), at=SHARD) as held:
        assert len(held.family()) >= 3
        held.process.kill()
        assert held.end() == -signal.SIGKILL
    assert night.recover().decoded == 0


def test_a_build_killed_while_preparing_loses_only_its_unfinished_chunks(tmp_path, output):
    source = class_folders(tmp_path / "photos", {"cat": 1500, "dog": 1500})
    with Held("build", source, output, "--workers", 1, at=r"rename .*staging.*\.parquet", nth=2) as held:
        held.kill()
    assert 0 < build(source, output).decoded < 3000
    assert all(record["data"] == (source / key).read_bytes() for key, record in placed(output).items())


@pytest.mark.parametrize("suffix", ["bin", "parquet"])
def test_staging_that_a_power_cut_garbled_is_not_trusted(night, suffix):
    with Held(*night.arguments(), at=SHARD) as held:
        held.kill()
    for path in night.output.glob(f"runs/*/staging-*/*.{suffix}"):
        path.write_bytes(bytes(path.stat().st_size))
    assert night.recover().decoded == 30


@either_way
def test_a_dead_worker_fails_the_build_instead_of_hanging_it(night):
    with Held(*night.arguments(workers=2), at="open .*emu/.*png", who="worker") as held:
        assert held.kill() == 1
        assert "worker" in held.said and "Traceback" not in held.said
    night.recover()


@pytest.mark.parametrize(
    ("stop", "workers", "at"),
    [
        ("Ctrl-C", 2, "open .*emu/.*png"),
        ("SIGTERM", 2, SHARD),
        pytest.param("Ctrl-C", 1, SHARD, marks=pytest.mark.slow),
        pytest.param("SIGTERM", 1, "open .*emu/.*png", marks=pytest.mark.slow),
        pytest.param("SIGTERM", 2, RELEASE, marks=pytest.mark.slow),
        pytest.param("Ctrl-C", 2, "open .*apache_beam/.*__init__", marks=pytest.mark.slow),
    ],
)
def test_a_stopped_build_exits_non_zero_and_leaves_no_worker(night, stop, workers, at):
    with Held(*night.arguments(workers), at=at) as held:
        assert held.pid, held.said
        if stop == "Ctrl-C":
            os.killpg(held.process.pid, signal.SIGINT)
        else:
            held.process.terminate()
        assert held.end() == (130 if stop == "Ctrl-C" else 143), held.said
        assert "Traceback" not in held.said
    assert Dataset.open(night.output).version == 1
    night.recover()


def test_ctrl_c_while_a_worker_starts_shows_no_traceback(night):
    with Held(*night.arguments(workers=2), at="open .*running/.*worker", who="worker") as held:
        os.kill(held.pid, signal.SIGINT)
        assert held.resume() == 0 and "Traceback" not in held.said


@either_way
@pytest.mark.slow
@pytest.mark.timeout(3600)
@pytest.mark.parametrize(("who", "workers", "points"), [("driver", 1, 12), ("driver", 2, 6), ("worker", 2, 6)])
def test_sigkill_at_seeded_points(night, tmp_path, who, workers, points):
    """A point is a file operation of the victim's: one from each equal stretch of a faultless build, and the last."""
    original = night.output

    def held_at(nth):
        night.output = shutil.copytree(original, tmp_path / f"{nth}/dataset")
        return Held(*night.arguments(workers), at=f"{night.output}|emu/00[05]", nth=nth, who=who)

    with held_at(0) as faultless:
        assert faultless.end() == 0
        total = faultless.matches
    chance, stretches = random.Random(f"{who} {workers}"), points - 1
    chosen = [
        chance.randrange(1 + i * (total - 1) // stretches, 1 + (i + 1) * (total - 1) // stretches)
        for i in range(stretches)
    ]
    for nth in [*chosen, total]:
        with held_at(nth) as held:
            assert held.kill() == (1 if who == "worker" else -signal.SIGKILL), held.said
        night.recover()
        assert run_json("prune", night.output, "--keep", 1, "--older-than", 0)["foreign"] == []


def contents(folder):
    """Without the change times, which a further link to a file moves."""
    return {name: (path.stat().st_mtime_ns, path.read_bytes()) for name, path in files(folder).items()}


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], check=False).returncode:
        pytest.skip("mounting a tmpfs is not allowed here")
    yield disk
    subprocess.run(["umount", disk], check=True)


@either_way
@pytest.mark.slow
def test_a_disk_that_fills_at_any_stage(night, small_disk):
    original, ballast, failures = night.output, small_disk / "ballast", 0
    for room in range(0, 2**20, 24 * 1024):
        night.output = shutil.copytree(original, small_disk / "dataset")
        ballast.write_bytes(bytes(shutil.disk_usage(small_disk).free - room))
        try:
            night.build()
            break
        except (shardwright.BuildFailure, OSError) as error:
            assert "No space left" in str(error)
            failures += 1
        ballast.unlink()
        night.recover()
        shutil.rmtree(night.output)
    assert failures > 2 and shard_bytes(night.output) == night.second


def test_a_full_disk_can_be_pruned(history, small_disk):
    output = shutil.copytree(history, small_disk / "dataset")
    (small_disk / "ballast").write_bytes(bytes(shutil.disk_usage(small_disk).free))
    run("prune", output, "--keep", 1, "--older-than", 0)
    assert shutil.disk_usage(small_disk).free > 0


def test_a_write_that_fails_exits_1_and_rejects_nothing(night):
    ran = command(
        *night.arguments(workers=2), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    )
    assert ran.returncode == 1 and "File too large" in ran.stderr and "Traceback" not in ran.stderr, ran.stderr
    assert night.recover().rejected == 0


@pytest.mark.parametrize("how", ["gone", "empty", "empty classes"])
def test_a_source_that_is_suddenly_empty_publishes_nothing(history, how):
    source = history.with_name("photos")
    away = shutil.move(source, source.with_name("away"))
    for name in {"gone": [], "empty": ["."], "empty classes": ["cat", "dog"]}[how]:
        (source / name).mkdir(parents=True)
    with pytest.raises(ShardwrightError, match="photos"):
        build(source, history)
    assert Dataset.open(history).version == 3
    run("verify", history)
    assert build(away, history, shards=2, seed=1, exclude="cat/000.png").status == "unchanged"


@either_way
@pytest.mark.parametrize(("rival", "at"), [("build", "open .*emu/.*png"), ("rollback", RELEASE)])
def test_a_build_never_publishes_over_a_release_that_it_has_not_seen(night, rival, at):
    if rival == "rollback":
        night.build(seed=2)
    with Held(*night.arguments(), at=at) as loser:
        run("rollback", night.output, 1) if rival == "rollback" else night.build(seed=1)
        releases = {
            name: path.read_bytes() for name, path in files(night.output / "releases").items() if name[0] != "."
        }
        assert loser.resume() == 1
        assert f"published version {len(releases)}" in loser.said and "Traceback" not in loser.said
    assert {name: path.read_bytes() for name, path in files(night.output / "releases").items()} == releases
    run("verify", night.output)
    result, expected = night.build(accept="rollback"), night.second
    if night.keep_shards and rival == "build":  # the rival had another seed, so none of its shards can stay
        assert result.reshuffled_because == "--seed was 1 and is 0"
        build(night.source, even := night.output.with_name("even"), shards=3)
        expected = shard_bytes(even)
    assert result.version == len(releases) + 1 and shard_bytes(night.output) == expected
    run("verify", night.output, "--version", 1)


def test_every_bundle_twice(night):
    twice = {"beam_options": ["--direct_runner_bundle_repeat=1"]}
    result = night.build(**twice)
    assert (result.status, result.version, result.found, result.decoded, result.written) == ("published", 2, 50, 30, 50)
    assert shard_bytes(night.output) == night.second and len(index(night.output)) == 50
    assert night.build(**twice).status == "unchanged"
    night.recover()


@either_way
def test_a_reader_in_mid_epoch_stays_on_its_version(night):
    before = contents(version_folder(night.output))
    batches = iter(shardwright.load(night.output, "train", batch_size=5, shuffle=True, epochs=2, as_dict=True))
    keys = list(next(batches)["key"].numpy())
    night.build()
    run("prune", night.output, "--keep", 1)
    keys += [key for batch in batches for key in batch["key"].numpy()]
    assert sorted(map(bytes.decode, keys)) == sorted([*placed(night.output, 1)] * 2)
    assert contents(version_folder(night.output, 1)) == before


def test_data_is_flushed_before_the_release_entry_that_names_it(source, output, monkeypatch):
    """Replays the calls under the rule that only a flushed file, named in a flushed folder, outlives a power cut."""
    flushed, named, at_release = set(), set(), []
    fsync, link = os.fsync, os.link

    def record_fsync(descriptor):
        fsync(descriptor)
        flushed.add(os.fstat(descriptor).st_ino)
        for folder in (path for path in (output.parent, output, *output.rglob("*")) if path.is_dir()):
            if os.path.samestat(folder.stat(), os.fstat(descriptor)):
                named.update(folder.iterdir())

    def at_risk(*paths):
        return [path for path in paths if path not in named or path.stat().st_ino not in flushed]

    def record_link(attempt, path):
        assert os.stat(attempt).st_ino in flushed
        if os.path.dirname(path) == str(output / "releases"):  # a run's reservation is linked too
            at_release.append(at_risk(output, output / "versions", *(output / "versions").rglob("[!.]*")))
        link(attempt, path)

    monkeypatch.setattr(os, "fsync", record_fsync)
    monkeypatch.setattr(os, "link", record_link)
    build(source, output, split="train=0.5,test=0.5")
    assert at_release == [[]]
    assert at_risk(output / "releases", output / "releases/000001.json") == []
    add(source, "cat/new.png")
    build(source, output, split="train=0.5,test=0.5")
    assert at_release == [[], []]
    add(source, "cat/newer.png")
    assert build(source, output, split="train=0.5,test=0.5", keep_shards=True).kept_shards
    assert at_release == [[], [], []]
