#!/usr/bin/env python3
"""Builds on the local Flink cluster, and prints each build's time and each TaskManager's share of the decoding.

    .venv/bin/python benchmarks/flink.py SCRATCH 2000000 /usr/share/datasets/fashion-mnist photos

A source is a path, or a number of random 8×8 images to make. Each is also built locally, to compare the shards.
"""

import argparse
import collections
import filecmp
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import shardwright

LAUNCH = Path(__file__).resolve().parents[1] / "launch"
RECIPE = {"split": "train=0.9,validation=0.1", "dedupe": True}

# launch/worker.py, which also notes what it decodes, under the process id of its TaskManager.
WORKER = """#!{python}
import os, runpy

runpy.run_path({boot!r})["provision"]()
from apache_beam.runners.worker import sdk_worker_main
from shardwright.stages import prepare

def prepare_chunk(*arguments, decode=prepare.prepare_chunk):
    tables = decode(*arguments)
    with open({log!r}, "a") as log:
        print(os.getppid(), sum(sum(filter(None, table["decoded"].to_pylist())) for table in tables), file=log)
    return tables

prepare.prepare_chunk = prepare_chunk
sdk_worker_main.main([])
"""


def random_images(count: int, folder: Path) -> Path:
    random = np.random.default_rng(0)
    np.savez(folder / "images.npz", x=random.integers(0, 256, (count, 8, 8), np.uint8), y=random.integers(0, 10, count))
    return folder / "images.npz"


def shards(output: Path) -> list[str]:
    dataset = shardwright.Dataset.open(output)
    return [path for split in sorted(dataset.counts) for path in dataset.files(split)]


def measure(source: Path, folder: Path, beam_options: list[str], log: Path) -> bool:
    recipe = RECIPE | ({"size": 64} if next(source.glob("*/*.*"), None) else {})
    log.write_text("")
    started = time.monotonic()
    result = shardwright.build(source, folder / "flink", beam_options=beam_options, **recipe)
    decoded = collections.Counter()
    for task_manager, count in map(str.split, log.read_text().splitlines()):
        decoded[task_manager] += int(count)
    shares = " and ".join(f"{count / result.decoded:.0%}" for count in decoded.values())
    seconds = time.monotonic() - started
    print(f"{source.name}: {result.found:,} images, {result.status} in {seconds:.0f} s; decoded {shares}", flush=True)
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
    with tempfile.TemporaryDirectory(dir=arguments.scratch.resolve()) as scratch, flink["cluster"]() as address:
        worker, log = Path(scratch, "worker"), Path(scratch, "decoded")
        worker.write_text(WORKER.format(python=sys.executable, boot=str(LAUNCH / "worker.py"), log=str(log)))
        worker.chmod(0o755)
        for given in arguments.sources:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                source = random_images(int(given), Path(folder)) if given.isdecimal() else Path(given)
                same.append(measure(source, Path(folder), flink["beam_options"](address, jar, worker), log))
    return 0 if all(same) else 1


if __name__ == "__main__":
    sys.exit(main())
