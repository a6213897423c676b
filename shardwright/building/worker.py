"""The start of a local worker process."""

import importlib
import os
import signal
import threading
import time

# There is a process a core, so the libraries' own thread pools would only compete.
ENV = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}


def start(driver: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the driver ends us
    threading.Thread(target=_end_with, args=(driver,), daemon=True).start()
    importlib.import_module("shardwright.building.prepare")


def _end_with(driver: int) -> None:
    while os.getppid() == driver:
        time.sleep(0.2)
    os._exit(1)
