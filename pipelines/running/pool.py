"""Starting and stopping the local engine, with its worker processes and threads.

Beam's in-process runner pays for every stage once a worker (31 s for 25 empty stages at 32 workers), hangs when a
worker process dies, and opens ports to talk to them. So it runs with one embedded worker, and the heavy functions go to
a pool whose processes never import Beam. This module imports none either, so the pool can start while Beam loads.
"""

import contextlib
import os
import signal
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from multiprocessing import resource_tracker

import loky

from shardwright.pipelines.running import worker
from shardwright.pipelines.running.local import LocalEngine, Pool
from shardwright.storage import outages
from shardwright.transforms.operations.engine import Progress, current, use
from shardwright.transforms.operations.spool import Spool

# A second process uses the core while the first waits for a store. More would only cost memory and time to start.
WORKERS_PER_CORE = 2
MOST_THREADS = 8  # for tables. Each holds a partition, and more would mostly wait for Python's lock


def _start(pool: Executor) -> None:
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
        local = LocalEngine(workers, stack.enter_context(contextlib.closing(Spool())), progress, repeats)
        if workers > 1:
            # Unlike multiprocessing, loky does not run the user's main module again in each worker.
            known = os.getpid(), outages.reached()
            processes = loky.ProcessPoolExecutor(workers, initializer=worker.start, initargs=known, env=worker.ENV)
            stack.callback(processes.shutdown, kill_workers=True)
            _start(processes)
            local.processes = Pool(processes, workers)

            thread_count = min(workers, MOST_THREADS)
            threads = ThreadPoolExecutor(thread_count, "tables", initializer=use, initargs=(local,))
            stack.callback(threads.shutdown, cancel_futures=True)
            local.threads = Pool(threads, thread_count)
        stack.callback(use, current())
        use(local)
        yield
