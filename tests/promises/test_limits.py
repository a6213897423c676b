"""No number makes a build run on and on, fill the memory or end in a traceback."""

import shutil
import typing
from types import SimpleNamespace

import loky
import numpy as np
import psutil
import pytest

from shardwright import BuildFailure, ShardwrightError
from shardwright.format.version import Version
from shardwright.history.verify import problems
from shardwright.options.plan import BalanceOptions
from shardwright.options.recipe import Recipe, flag
from shardwright.options.run import seconds
from shardwright.pipelines.running import local
from shardwright.planning import balance, order
from shardwright.stages.write import writing
from tests.support.builds import build, class_folders, index, shard_bytes, version_folder


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("source"), {"cat": 16, "dog": 8})


def holds_numbers(annotation):
    return annotation in (int, float) or any(map(holds_numbers, typing.get_args(annotation)))


NUMBERS = [name for name, field in Recipe.model_fields.items() if holds_numbers(field.annotation)]


@pytest.mark.parametrize("name", sorted(set(NUMBERS) - {"seed", "max_imbalance"}))
@pytest.mark.parametrize("number", [2**63, str(2**63), -1, "inf", "nan"])
def test_every_option_refuses_a_number_past_its_range(name, number):
    value = {"shape": f"{number}x{number}", "split": {"train": number}}.get(name, number)
    with pytest.raises(ShardwrightError, match=flag(name)):
        Recipe.parse({name: value})


def test_the_highest_numbers_build(source, tmp_path):
    most = 2**63 - 1
    options = {"max_per_class": most, "max_pixels": most, "shards": 99_999, "seed": -(10**40), "max_imbalance": 1e300}
    assert build(source, tmp_path, **options).written == 24


def test_a_duration_has_a_limit():
    assert seconds("1000000d") == 86_400e6
    with pytest.raises(ValueError, match="at most 1000000d"):
        seconds("9" * 400)


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_huge_balance_is_refused_before_decoding(source, tmp_path, dry_run):
    with pytest.raises(ShardwrightError, match="1,000,000,000 records of 24 images"):
        build(source, tmp_path, balance=10**9, dry_run=dry_run)
    assert not list(tmp_path.rglob("*.bin"))


def test_the_limit_of_balancing_counts_all_classes(source, tmp_path):
    with pytest.raises(ShardwrightError, match="12,000,000 records of 24 images"):
        build(source, tmp_path, balance=6_000_000, dry_run=True)


def test_the_limit_of_balancing_grows_with_the_images():
    oversample = BalanceOptions(balance="oversample")
    assert balance.targets(np.array([10**6] + [1] * 99), oversample).sum() == 10**8
    with pytest.raises(ShardwrightError, match="--balance oversample"):
        balance.targets(np.array([10**6] + [1] * 100), oversample)


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("options", [{"size": 4096}, {"size": 1, "balance": 10_000}])
def test_what_cannot_fit_the_disk_is_refused(source, tmp_path, monkeypatch, options, dry_run):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    with pytest.raises(BuildFailure, match="No space left"):
        build(source, tmp_path, dry_run=dry_run, **options)
    assert not list(tmp_path.rglob("*.tfrecord"))


def test_a_dry_run_does_not_take_the_source_size_for_the_size_of_the_output(source, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5000))
    assert sum(path.stat().st_size for path in source.rglob("*.png")) > 5000
    assert build(source, tmp_path, size=2, dry_run=True).status == "planned"


def test_no_more_than_two_workers_a_core_start(monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 1)
    before = set(psutil.Process().children())
    with local.engine(6):
        started = set(psutil.Process().children()) - before
        assert sum("resource_tracker" not in " ".join(process.cmdline()) for process in started) == 2


@pytest.mark.parametrize("shards", [1, 3])
def test_a_long_shard_is_written_in_pieces_and_has_the_same_bytes(source, tmp_path, monkeypatch, shards):
    options = {"shards": shards, "balance": 40, "split": "train=0.75,test=0.25"}
    whole, pieced = tmp_path / "whole", tmp_path / "pieced"
    build(source, whole, **options)

    held, write = [], writing._write_records
    monkeypatch.setattr(writing, "_write_records", lambda table, *rest: held.append(len(table)) or write(table, *rest))
    monkeypatch.setattr(order, "SHARD_RECORDS", 7)
    monkeypatch.setattr(order, "RANGE_RECORDS", 17)
    build(source, pieced, **options)
    assert (max(held), sum(held)) == (7, 86)

    def stored(output):
        offsets = {path.name: path.read_bytes() for path in (version_folder(output) / "offsets").iterdir()}
        places = {key: (row["shard"], row["offset"], row["store_offset"]) for key, row in index(output).items()}
        return shard_bytes(output), offsets, places

    assert stored(pieced) == stored(whole)
    assert not list(pieced.rglob("*.bin"))
    assert not list(problems(Version.open(pieced)))
    assert build(source, pieced, seed=1, **options).decoded == 0
