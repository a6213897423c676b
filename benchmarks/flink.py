#!/usr/bin/env python3
"""Builds on the local Flink cluster, and prints each TaskManager's share of the decoding, its heap, and the shuffle.

    .venv/bin/python benchmarks/flink.py SCRATCH 500000 2000000 /usr/share/datasets/fashion-mnist photos

A source is a path, or a number of random 8×8 images to make. Each is also built locally, to compare the shards.
The heap is what survives a full collection, which the JDK's jcmd asks for from time to time.
"""

import argparse
import collections
import contextlib
import filecmp
import json
import runpy
import subprocess
import sys
import tempfile
import threading
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import shardwright

LAUNCH = Path(__file__).resolve().parents[1] / "launch"
RECIPE = {"split": "train=0.9,validation=0.1", "dedupe": True}
HEAP_SECONDS = 15  # a full collection stops a TaskManager for about a second

# launch/worker.py, which also notes what it decodes, under the process id of its TaskManager.
WORKER = """#!{python}
import os, runpy

runpy.run_path({boot!r})["provision"]()
from apache_beam.runners.worker import sdk_worker_main
from shardwright.stages.prepare import decoding

def noting(*arguments, decode=decoding.decode):
    tables = list(decode(*arguments))
    with open({log!r}, "a") as log:
        print(os.getppid(), sum(sum(filter(None, table["decoded"].to_pylist())) for table in tables), file=log)
    return tables

decoding.decode = noting
sdk_worker_main.main([])
"""


def random_images(count: int, folder: Path) -> Path:
    random = np.random.default_rng(0)
    np.savez(folder / "images.npz", x=random.integers(0, 256, (count, 8, 8), np.uint8), y=random.integers(0, 10, count))
    return folder / "images.npz"


def shards(output: Path) -> list[str]:
    dataset = shardwright.Dataset.open(output)
    return [path for split in sorted(dataset.counts) for path in dataset.files(split)]


@contextlib.contextmanager
def live_heaps() -> Iterator[dict[int, list[int]]]:
    """For each TaskManager, the bytes of its live objects from time to time."""
    started = psutil.Process().children()
    heaps: dict[int, list[int]] = {p.pid: [] for p in started if any("TaskManagerRunner" in w for w in p.cmdline())}
    done = threading.Event()

    def watch() -> None:
        while not done.wait(HEAP_SECONDS):
            for pid, sizes in heaps.items():
                histogram = subprocess.check_output(["jcmd", str(pid), "GC.class_histogram"])
                sizes.append(int(histogram.split()[-1]))

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield heaps
    finally:
        done.set()
        watcher.join()


def moved_bytes(address: str) -> int:
    """What the tasks of the latest job sent each other, by Flink's own count. It includes side inputs."""

    def ask(path: str) -> Any:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/{path}") as reply:
            return json.load(reply)

    job = max(ask("jobs/overview")["jobs"], key=lambda job: job["start-time"])
    return sum(vertex["metrics"]["read-bytes"] for vertex in ask(f"jobs/{job['jid']}")["vertices"])


def measure(source: Path, folder: Path, address: str, beam_options: list[str], log: Path) -> bool:
    recipe = RECIPE | ({"size": 64} if next(source.glob("*/*.*"), None) else {})
    log.write_text("")
    with live_heaps() as heaps:
        result = shardwright.build(source, folder / "flink", beam_options=beam_options, **recipe)
    decoded = collections.Counter()
    for task_manager, count in map(str.split, log.read_text().splitlines()):
        decoded[task_manager] += int(count)
    shares = " and ".join(f"{count / result.decoded:.0%}" for count in decoded.values())
    print(f"{source.name}: {result.found:,} images, {result.status}; decoded {shares}")
    for sizes in heaps.values():
        print(f"  live heap: median {np.median(sizes) / 1e6:.0f} MB, most {max(sizes) / 1e6:.0f} MB")
    print(f"  between tasks: {moved_bytes(address) / result.found:,.0f} B an image", flush=True)
    shardwright.build(source, folder / "local", **recipe)
    same = all(
        filecmp.cmp(*pair, False) for pair in zip(shards(folder / "flink"), shards(folder / "local"), strict=True)
    )
    print("  the shards", "are" if same else "are NOT", "those of a local build", flush=True)
    return same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scratch", type=Path, help="a folder with 2 KB free for each small image")
    parser.add_argument("sources", nargs="+")
    arguments = parser.parse_args()
    flink, same = runpy.run_path(str(LAUNCH / "flink/cluster.py")), []
    jar = flink["job_server_jar"]()
    with tempfile.TemporaryDirectory(dir=arguments.scratch.resolve()) as scratch, flink["cluster"]() as cluster:
        address = cluster.address
        worker, log = Path(scratch, "worker"), Path(scratch, "decoded")
        worker.write_text(WORKER.format(python=sys.executable, boot=str(LAUNCH / "worker.py"), log=str(log)))
        worker.chmod(0o755)
        for given in arguments.sources:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                source = random_images(int(given), Path(folder)) if given.isdecimal() else Path(given)
                options = flink["beam_options"](address, jar, worker)
                same.append(measure(source, Path(folder), address, options, log))
    return 0 if all(same) else 1


if __name__ == "__main__":
    sys.exit(main())
