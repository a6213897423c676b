"""The share of a local build's CPU time that does not spread over the cores, and the speed-up that this predicts."""

import statistics
import sys
from collections.abc import Iterator

import harness
import inputs
import numpy as np
import outputs
from harness import HERE, PHOTO_FLAGS, Contender, target
from scale import SPLIT

PREDICTED_CORES = 32
# A title, a number of images, their source, the flags, and the most that may run outside the workers.
ROWS = {
    "photos": ("photos to 256×256 JPEG", 120_000, inputs.photos, PHOTO_FLAGS, 0.03),
    "small": ("small images", 2_000_000, lambda n: inputs.small_images("small", np.arange(n) % 10), SPLIT, 0.15),
}


def speed_up(alone: float) -> float:
    """Amdahl's law, from the driver's share of the CPU time."""
    return 1 / (alone + (1 - alone) / PREDICTED_CORES)


def rows(names: list[str], shrink: int, runs: int) -> Iterator[list[str]]:
    for title, count, make, flags, limit in map(ROWS.get, names):
        count = max(20, count // shrink)
        line = [sys.executable, "-P", HERE / "others/timed_build.py", "build", harness.warm(make(count))]
        build = Contender(
            lambda output, line=line, flags=flags: [*line, output, "--json", "--workers", 2, *flags],
            lambda output, run, count=count: outputs.check_build(output, run, status="published", written=count),
        )
        found = harness.race({title: build}, runs)[title]
        driver, workers = (statistics.median(run.result[name] for run in found) for name in ("driver", "workers"))
        share = driver / (driver + workers)
        verdict = target(f"at most {limit:.0%}", share <= limit)
        memory = harness.megabytes(harness.peak(found))
        yield [
            f"{count:,} {title}",
            harness.timing(found),
            memory,
            f"{driver + workers:.1f} s",
            f"{share:.1%}",
            f"{speed_up(share):.1f}×",
            verdict,
        ]


if __name__ == "__main__":
    asked = harness.arguments(__doc__, ROWS)
    harness.table(
        "CPU time that does not spread",
        [
            "Input",
            "Time",
            "Peak memory",
            "CPU",
            "Outside the workers",
            f"Calculated for {PREDICTED_CORES} cores",
            "Target",
        ],
        rows(asked.rows, asked.shrink, asked.runs),
    )
