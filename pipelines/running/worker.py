"""The start of a local worker process, and keeping a process from loading modules that it has no use for."""

import importlib
import importlib.abc
import os
import sys
import threading
import time
from collections.abc import Callable, Collection

from shardwright.storage import outages

# There is a process a core, so the libraries' own thread pools would only compete.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
# Stop glibc from returning each image's buffers to the kernel: faulting them in again is a quarter of an image's time.
ENV = _ONE_THREAD | {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20)}


def start(driver: int, buckets: frozenset[str]) -> None:
    outages.trust(buckets)
    threading.Thread(target=_end_with, args=(driver,), daemon=True).start()
    load_arrow_without_pandas()
    importlib.import_module("shardwright.stages.write.writing")


class _Hider(importlib.abc.MetaPathFinder):
    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def hide_modules(names: Collection[str]) -> Callable[[], None]:
    """Makes them look uninstalled, until the function that it returns is called."""
    hider = _Hider(names)
    sys.meta_path.insert(0, hider)
    return lambda: sys.meta_path.remove(hider)


def load_arrow_without_pandas() -> None:
    """Arrow imports pandas to look at its first array, for 0.4 s and 50 MB a process. It asks only once."""
    import pyarrow

    show_again = hide_modules(["pandas"])
    try:
        pyarrow.array([0])
    finally:
        show_again()


def _end_with(driver: int) -> None:
    while os.getppid() == driver:
        time.sleep(0.2)
    os._exit(1)
