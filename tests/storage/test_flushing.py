"""A large durable file is flushed while it is written."""

import errno
import os
import threading

import pytest

from shardwright import storage
from shardwright.storage import disk

PIECE = bytes(disk.FLUSH_BYTES)


def test_the_writer_goes_on_during_a_flush_and_the_last_one_covers_the_whole_file(tmp_path, monkeypatch):
    fsync, began, written, sizes = os.fsync, threading.Event(), threading.Event(), []

    def slow_fsync(descriptor):
        if not (tmp_path / "shard").exists():
            sizes.append(os.fstat(descriptor).st_size)
            began.set()
            assert written.wait(60)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", slow_fsync)
    with storage.create(str(tmp_path / "shard")) as file:
        file.write(PIECE)
        assert began.wait(60)
        file.write(PIECE)
        file.write(b"end")
        written.set()
    assert sizes == [len(PIECE), 2 * len(PIECE) + 3]
    assert (tmp_path / "shard").read_bytes() == 2 * PIECE + b"end"


@pytest.mark.parametrize("pieces", [1, 5])
def test_a_failure_that_only_an_early_flush_reports_loses_the_file(tmp_path, monkeypatch, pieces):
    fsync, failures = os.fsync, [OSError(errno.EIO, "Input/output error")]

    def failing_once(descriptor):
        if failures:
            raise failures.pop()
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", failing_once)
    with pytest.raises(OSError, match="Input/output"), storage.create(str(tmp_path / "shard")) as file:
        for _ in range(pieces):
            file.write(PIECE)
    assert list(tmp_path.iterdir()) == []
