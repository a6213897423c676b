"""The bytes for each image that a build moves between workers, on the graph that a cluster gets.

The graph runs in this process, on Beam's engine with two workers and no local pool.
"""

import argparse
import contextlib
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import harness
import inputs
import numpy as np
from apache_beam.runners.portability.fn_api_runner.execution import GroupingBuffer

import shardwright
from shardwright import storage
from shardwright.format import uniform
from shardwright.planning import order
from shardwright.transforms.operations import routing

OPTIONS = {"plain": {}, "split and dedupe": {"split": "train=0.8,validation=0.2", "dedupe": True}}


@contextlib.contextmanager
def counting() -> Iterator[Counter[str]]:
    """Counts what enters every GroupByKey and Reshuffle, and the rows that are written to staging files."""
    moved = Counter[str]()
    append, encode, write = GroupingBuffer.append, uniform.encode, storage.write

    def shuffled(buffer: GroupingBuffer, data: bytes) -> None:
        moved["shuffled"] += len(data)
        append(buffer, data)

    def piece(table: Any) -> Any:
        moved["parked"] += len(encoded := encode(table))
        return encoded

    def parked(path: str, data: bytes, **how: Any) -> None:
        moved["parked"] += len(data) * path.endswith(".bin")  # payloads are streamed, and do not come this way
        write(path, data, **how)

    with (
        mock.patch.object(GroupingBuffer, "append", shuffled),
        mock.patch.object(uniform, "encode", piece),
        mock.patch.object(storage, "write", parked),
    ):
        yield moved


def measure(name: str, source: Path, count: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as output:
        for run, seed in (("first build", 0), ("rebuild", 1)):
            with counting() as moved:
                flags = ["--direct_num_workers=2"]
                result = shardwright.build(source, output, seed=seed, beam_options=flags, **OPTIONS[name])
            harness.require((result.status, result.found) == ("published", count), f"{name}: {result.status}")
            yield [f"{name}, {run}", *(f"{moved[kind] / count:.0f}" for kind in ("shuffled", "parked"))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=400_000, help="of 28×28 pixels (default 400,000)")
    parser.add_argument("--partitions", type=int, default=4, help="that they are cut into (default 4)")
    parser.add_argument("--rows", nargs="+", choices=OPTIONS, default=list(OPTIONS), help="default: all")
    given = parser.parse_args()
    routing.PARTITION_ROWS = order.RANGE_RECORDS = -(-given.images // given.partitions)
    source = inputs.small_images("small", np.arange(given.images) % 10)
    found = [row for name in given.rows for row in measure(name, source, given.images)]
    harness.table("Bytes for each image", ["Build", "Shuffled", "Rows written to staging files"], found)


if __name__ == "__main__":
    main()
