"""The file in which a local build's tables wait."""

import multiprocessing

import numpy as np
import pyarrow as pa
import pytest

from shardwright.transforms.operations.spool import Spool, Spooled


def table_of(length, seed=0):
    random = np.random.default_rng(seed)
    return pa.table(
        {"a": random.integers(0, 2**62, length), "b": pa.nulls(length, pa.string()), "c": np.arange(length)}
    )


@pytest.mark.parametrize("length", [0, 3, 1000, 200_000])
def test_a_table_comes_back_whole_or_by_columns(length):
    with Spool.new() as spool:
        spool.put(table_of(1))
        table = table_of(length)
        spooled = Spooled.of_bytes(bytes(spool.put(table)))
        assert (len(spooled), spool.column_names(spooled)) == (length, ["a", "b", "c"])
        assert spool.get(spooled) == table
        assert spool.get(spooled, {"c", "a", "absent"}) == table.select(["a", "c"])
        assert spool.get(spooled, ["absent"]).shape == (length, 0)


def test_only_a_table_that_is_passed_on_whole_is_not_written_again():
    with Spool.new() as spool:
        spooled = spool.put(table_of(5))
        assert spool.put(spool.get(spooled)) == spooled
        assert spool.put(spool.get(spooled, ["a"])) != spooled
        assert spool.put(spool.get(spooled)[1:]) != spooled


def put_many(spool, seed, results):
    results.put((seed, [spool.put(table_of(number, seed)) for number in range(300)]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_that_write_at_once_overwrite_nothing():
    forking = multiprocessing.get_context("fork")
    with Spool.new() as spool:
        results = forking.SimpleQueue()
        writers = [forking.Process(target=put_many, args=(spool, seed, results)) for seed in range(3)]
        for writer in writers:
            writer.start()
        for seed, places in [results.get() for _ in writers]:
            assert list(map(spool.get, places)) == [table_of(number, seed) for number in range(300)]
        for writer in writers:
            writer.join()


def test_a_full_disk_is_named():
    with open("/dev/full", "wb") as full, pytest.raises(OSError, match="TMPDIR"):
        Spool(full.fileno()).put(table_of(3))
