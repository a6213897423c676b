"""The engine of a build on this machine: tables wait in a spool, and calls go to threads and worker processes.

Beam's in-process runner pays for every stage once a worker (31 s for 25 empty stages at 32 workers), hangs when a
worker process dies, and opens ports to talk to them. So it runs with one embedded worker, and work on pixels goes to a
pool whose processes never import Beam. This module imports none either, so the pool can start while Beam loads.

That one worker would take large tables in turn. Threads are enough to work on several at once, since Arrow and NumPy
release Python's lock for nearly all of that work. Unlike processes, they need no copy of the tables.
"""

import contextlib
import itertools
import os
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from multiprocessing import resource_tracker
from typing import Any, NamedTuple

import loky
import pyarrow as pa

from shardwright.errors import BuildFailure
from shardwright.pipelines.running import worker
from shardwright.storage import outages
from shardwright.transforms.operations.engine import Calls, Engine, Length, Place, Progress, current, use
from shardwright.transforms.operations.spool import Spool

# A second process uses the core while the first waits for a store. More would only cost memory and time to start.
WORKERS_PER_CORE = 2
MOST_THREADS = 8  # for tables. Each holds a partition, and more would mostly wait for Python's lock
LARGE_ROWS = 8192  # work on a smaller table is mostly Python, for which threads only take turns
_LARGE_BYTES = 16 * 2**20


class Pool(NamedTuple):
    executor: Executor
    size: int


@dataclass
class LocalEngine(Engine):
    cores: int
    spool: Spool
    progress: Progress | None
    repeats: bool  # Beam was asked to run every bundle again
    processes: Pool | None = None  # with one core there are none, and no threads
    threads: Pool | None = None
    least_chunks = 1  # a chunk that is cut is read more than once, so the source's own are kept

    def encode(self, table: pa.Table) -> bytes:
        return b"%d" % self.spool.put(table)

    def decode(self, data: bytes, last: bool = False) -> pa.Table:
        return self.spool.pop(int(data)) if last and not self.repeats else self.spool.get(int(data))

    def store(self, tables: Sequence[pa.Table], folder: str) -> list[Place]:
        return list(map(self.spool.put, tables))

    def load(self, places: Sequence[Place], folder: str) -> list[pa.Table]:
        return list(map(self.spool.get, places))

    def table_calls(self, length: Length, most_outputs: int = 1) -> Calls:
        return _InThreads(self.threads, length, most_outputs) if self.threads else Calls()

    def pixel_calls(self) -> Calls:
        return _InProcesses(self.processes) if self.processes else Calls()

    def report(self, stage: str, count: int) -> None:
        if self.progress:
            self.progress(stage, count)


def _start_workers(pool: Executor) -> None:
    """The workers inherit a blocked SIGINT. Ctrl-C reaches the whole group, and it is for the driver to end them."""
    resource_tracker.ensure_running()  # first, because starting it later would unblock SIGINT
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        pool.submit(int)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def engine(workers: int | None, progress: Progress | None = None, repeats: bool = False) -> Iterator[None]:
    cores = loky.cpu_count()
    workers = min(workers or cores, WORKERS_PER_CORE * cores)
    with contextlib.ExitStack() as stack:
        spool = stack.enter_context(contextlib.closing(Spool()))
        local = LocalEngine(workers, spool, progress, repeats)
        if workers > 1:
            # Unlike multiprocessing, loky does not run the user's main module again in each worker.
            known = os.getpid(), outages.reached()
            processes = loky.ProcessPoolExecutor(workers, initializer=worker.start, initargs=known, env=worker.ENV)
            stack.callback(processes.shutdown, kill_workers=True)
            _start_workers(processes)
            local.processes = Pool(processes, workers)

            thread_count = min(workers, MOST_THREADS)
            threads = ThreadPoolExecutor(thread_count, "tables", initializer=use, initargs=(local,))
            stack.callback(threads.shutdown, cancel_futures=True)
            local.threads = Pool(threads, thread_count)
        stack.callback(use, current())
        use(local)
        yield


def _advance(outputs: Iterator[Any], count: int) -> tuple[list[Any], Iterator[Any]]:
    return list(itertools.islice(outputs, count)), outputs


class _InThreads(Calls):
    """A thread makes a few outputs of a call at a time, so that a call with many does not hold them all."""

    def __init__(self, threads: Pool, length: Length, most_outputs: int) -> None:
        self._threads, self._length = threads, length
        self._at_a_time = most_outputs + 1  # asking for one more shows that the call has ended
        self._running: set[Future[Any]] = set()

    def add(self, function: Callable[..., Iterable[Any]], element: Any, *args: Any) -> Iterator[Any]:
        outputs = super().add(function, element, *args)
        if self._length(element) < LARGE_ROWS:
            return outputs
        self._submit(outputs)
        return self._ready(leaving=self._threads.size)

    def finish(self) -> Iterator[Any]:
        return self._ready(leaving=0)

    def _submit(self, outputs: Iterator[Any]) -> None:
        self._running.add(self._threads.executor.submit(_advance, outputs, self._at_a_time))

    def _ready(self, leaving: int) -> Iterator[Any]:
        while True:
            patience = None if len(self._running) > leaving else 0
            done, self._running = wait(self._running, patience, FIRST_COMPLETED)
            if not done:
                return
            while done:
                ready, outputs = done.pop().result()
                if len(ready) == self._at_a_time:
                    self._submit(outputs)
                yield from ready


class _InProcesses(Calls):
    """Keeps every worker process busy, with a bounded number of results waiting."""

    def __init__(self, processes: Pool) -> None:
        self._processes = processes
        self._running: set[Future[Any]] = set()

    def add(self, function: Callable[..., Iterable[Any]], element: Any, *args: Any) -> Iterator[Any]:
        try:
            self._running.add(self._processes.executor.submit(function, element, *args))
        except BrokenExecutor as error:
            raise _worker_died() from error
        if isinstance(element, pa.Table) and element.get_total_buffer_size() > _LARGE_BYTES:
            pa.default_memory_pool().release_unused()  # the workers are about to need that memory
            return self._ready(leaving=self._processes.size)
        return self._ready(leaving=2 * self._processes.size)

    def finish(self) -> Iterator[Any]:
        return self._ready(leaving=0)

    def _ready(self, leaving: int) -> Iterator[Any]:
        while len(self._running) > leaving:
            done, self._running = wait(self._running, return_when=FIRST_COMPLETED)
            for future in done:
                try:
                    yield from future.result()
                except BrokenExecutor as error:
                    raise _worker_died() from error


def _worker_died() -> BuildFailure:
    return BuildFailure(
        "A worker process died: it was killed, perhaps for lack of memory, or a decoder or --transform crashed. "
        "Build again, which reuses the finished work; fewer --workers need less memory."
    )
