#!/usr/bin/env python3
"""What one image costs, measured on a sample of a source: the inputs of the sizing in docs/scale.md.

.venv/bin/python launch/sizing.py SAMPLE size=256 encoding=jpeg
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import shardwright


def costs(source: Any, **options: str) -> tuple[int, np.ndarray]:
    """The number of images, and the totals of a first build in this process."""
    with tempfile.TemporaryDirectory() as output:
        started = time.process_time()
        result = shardwright.build(source, output, workers=1, **options)
        seconds = time.process_time() - started
        stored = [sum(f.stat().st_size for f in Path(output).rglob(kind)) for kind in ("*.tfrecord", "*.parquet")]
    return result.found, np.array([seconds * 1000, *stored])


if __name__ == "__main__":
    tiny = np.random.default_rng(0).integers(0, 256, (8, 8, 8), np.uint8), np.arange(8) % 2
    costs(tiny)  # loads the libraries
    _, fixed = costs(tiny)
    count, totals = costs(sys.argv[1], **dict(option.split("=", 1) for option in sys.argv[2:]))
    print(f"{count:,} images. For each, without the fixed cost of a build:")
    for name, value in zip(["ms of CPU", "bytes of shard", "bytes of index"], (totals - fixed) / count, strict=True):
        print(f"{value:12,.3f} {name}")
