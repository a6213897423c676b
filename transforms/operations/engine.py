"""What a local build lends to the transforms. This module imports no Beam, so the workers can start while it loads."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

import pyarrow as pa

from shardwright.transforms.operations.spool import Spool

Progress = Callable[[str, int], None]  # a stage's name, and how many more inputs it has finished


@dataclass(frozen=True)
class Engine:
    pool: Executor | None  # processes, for work on pixels
    workers: int
    threads: Executor | None  # for work on large tables
    thread_count: int
    spool: Spool
    progress: Progress | None
    repeats: bool  # Beam was asked to run every bundle again

    def take(self, number: int) -> pa.Table:
        """A spooled table that only one bundle reads."""
        return self.spool.get(number) if self.repeats else self.spool.pop(number)


# Beam's embedded worker runs every stage in the thread that started the job. The engine's own threads know it too.
thread = threading.local()


def current() -> Engine | None:
    """The engine, in the threads of a local build. None on any other runner."""
    return getattr(thread, "engine", None)
