"""What a build on this machine adds to Beam's in-process engine: worker processes, a spool and progress.

That engine pays for every stage once a worker (31 s for 25 empty stages at 32 workers), hangs when a worker process
dies, and opens ports to talk to them. So it runs with one embedded worker, and `Work` hands the heavy functions to
a pool whose processes never import Beam. This module imports none either, so the pool can start while Beam loads.
"""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from multiprocessing import resource_tracker

import loky

from shardwright.pipelines.running import worker
from shardwright.transforms.tables.spool import Spool

Progress = Callable[[str, int], None]  # a stage's name, and how many more inputs it has finished

# A second process uses the core while the first waits for a store. More would only cost memory and time to start.
WORKERS_PER_CORE = 2


@dataclass(frozen=True)
class Engine:
    pool: Executor | None
    workers: int
    spool: Spool
    progress: Progress | None


# The embedded worker runs every stage in the thread that started the job.
_thread = threading.local()


def current() -> Engine | None:
    """The engine, in the thread of a local build. None on any other runner."""
    return getattr(_thread, "engine", None)


def _start(pool: Executor) -> None:
    """The workers inherit a blocked SIGINT. Ctrl-C reaches the whole group, and it is for the driver to end them."""
    resource_tracker.ensure_running()  # which would unblock it
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        pool.submit(int)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def engine(workers: int | None, progress: Progress | None = None) -> Iterator[None]:
    cores = loky.cpu_count()
    workers = min(workers or cores, WORKERS_PER_CORE * cores)
    with contextlib.ExitStack() as stack:
        pool = None
        if workers > 1:
            # Unlike multiprocessing, loky does not run the user's main module again in each worker.
            pool = loky.ProcessPoolExecutor(workers, initializer=worker.start, initargs=(os.getpid(),), env=worker.ENV)
            stack.callback(pool.shutdown, kill_workers=True)
            _start(pool)
        spool = stack.enter_context(contextlib.closing(Spool()))
        _thread.engine = Engine(pool, workers, spool, progress)
        stack.callback(delattr, _thread, "engine")
        yield
