"""What it costs to open a flat folder of many image files: for a cluster's launcher, and for the worker that does it.

The files are empty, since opening reads only their names. Each figure is from a process of its own.
"""

import argparse
import multiprocessing
import resource
import time
from pathlib import Path

import harness

from shardwright.options.recipe import Recipe
from shardwright.sources import unopened
from shardwright.sources.opening import Request
from shardwright.stages.scan import opening
from shardwright.stages.start.lookups import look_up_previous, new_run
from shardwright.stages.start.reading import Opening
from shardwright.stages.start.settings import settings


def used() -> tuple[float, int]:
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def cost(folder: Path, options: dict[str, str], who: str) -> tuple[float, int]:
    """Seconds of CPU, and the growth of the peak memory."""
    recipe, before = Recipe.parse(options), used()
    previous = look_up_previous(str(folder / "out"), None, recipe, None, "run")
    how = Opening.of(Request.of(str(folder / "images"), recipe), recipe, previous, None)
    source = (None if who == "driver" else unopened.if_large(how.request)) or how.open()
    if who == "worker":
        output, previous = new_run(previous, recipe, None, "run", str(folder / "out/runs/run"))
        _, opener = opening.left_to_workers(source, how, recipe, settings(source, recipe, output, previous, None))
        (share,) = opening.whole(None, source.folder)
        pieces = list(opening.list_share(share, source.folder, opener.build.output, last=True))
        before = time.process_time(), before[1]
        opening.open_listed(pieces, opener)
    return used()[0] - before[0], used()[1] - before[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=200_000, help="default 200,000")
    count, found = parser.parse_args().files, []
    with harness.scratch() as folder, multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        (folder / "images").mkdir()
        with open(folder / "labels.csv", "w") as table:
            print("file,label", file=table)
            for number in range(count):
                (folder / "images" / (name := f"c{number % 10}_{number:09d}.jpg")).touch()
                print(f"{name},c{number % 10}", file=table)
        for name, value in {"labels": str(folder / "labels.csv"), "label_pattern": "^(.*)_"}.items():
            costs = [pool.apply(cost, (folder, {name: value}, who)) for who in ("driver", "launcher", "worker")]
            found.append([name, *(f"{seconds / count * 1e6:.1f} µs, {size / count:,.0f} B" for seconds, size in costs)])
    harness.table(f"For each of {count:,} files", ["Option", "Local driver", "Launcher", "Worker"], found)


if __name__ == "__main__":
    main()
