"""A local worker process: its start, and its calls."""

import gc
import importlib
import os
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from multiprocessing.reduction import DupFd
from typing import Any

import pyarrow as pa

from shardwright.pipelines.running.hiding import load_arrow_without_pandas
from shardwright.pipelines.running.spooling import SpoolingEngine
from shardwright.storage import outages
from shardwright.transforms.operations import engine
from shardwright.transforms.operations.spool import Spool, Spooled

# There is a process a core, so the libraries' own thread pools would only compete.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
# Memory that goes back to the kernel must be faulted in again, which is a quarter of the time of an image or a table.
# So Arrow shares glibc's heap, and that keeps what it has, in large pages where the kernel offers them.
_KEEP_MEMORY = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e12",  # loky would take that for a leak, and replace the worker
}


def environment() -> dict[str, str]:
    """What a worker's differs in. How the user has set up memory stands."""
    return _ONE_THREAD | {name: value for name, value in _KEEP_MEMORY.items() if name not in os.environ}


@dataclass(frozen=True)
class Inherited:
    """A file descriptor of the driver's. In a worker that is being started, it is unpickled as the worker's own."""

    descriptor: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (DupFd(self.descriptor),)


def _received(duplicate: Any) -> Inherited:
    return Inherited(duplicate.detach())


def start(driver: int, buckets: frozenset[str], spool: Inherited) -> None:
    gc.set_threshold(100_000)
    outages.trust(buckets)
    threading.Thread(target=_end_with, args=(driver,), daemon=True).start()
    load_arrow_without_pandas()
    engine.use(SpoolingEngine(Spool(spool.descriptor)))
    importlib.import_module("shardwright.stages.write.writing")


def call(function: Callable[..., Iterable[Any]], element: Any, *args: Any) -> list[Any]:
    """The outputs of one call, whose tables stay in the spool."""
    return list(map(_spooled, function(element, *args)))


def _spooled(output: Any) -> Any:
    if isinstance(output, pa.Table):
        return Spooled.of_bytes(engine.current().encode(output))
    return tuple(map(_spooled, output)) if type(output) is tuple else output


def _end_with(driver: int) -> None:
    while os.getppid() == driver:
        time.sleep(0.2)
    os._exit(1)
