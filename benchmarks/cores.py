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

from shardwright.pipelines.running.local import MOST_THREADS
from shardwright.transforms.operations.exchange import PARTITION_ROWS

PREDICTED_CORES = 32
# A title, a number of images, their source, the flags, and the most that may run alone.
ROWS = {
    "photos": ("photos to 256×256 JPEG", 120_000, inputs.photos, PHOTO_FLAGS, 0.03),
    "small": ("small images", 2_000_000, lambda n: inputs.small_images("small", np.arange(n) % 10), SPLIT, 0.20),
}


def speed_up(alone: float, threads: float, thread_count: int) -> float:
    """Amdahl's law, from shares of the CPU time."""
    return 1 / (alone + threads / thread_count + (1 - alone - threads) / PREDICTED_CORES)


def rows(names: list[str], shrink: int, runs: int) -> Iterator[list[str]]:
    for title, count, make, flags, limit in map(ROWS.get, names):
        count = max(20, count // shrink)
        line = [sys.executable, "-P", HERE / "others/timed_build.py", "build", harness.warm(make(count))]
        build = Contender(
            lambda output, line=line, flags=flags: [*line, output, "--json", "--workers", 2, *flags],
            lambda output, run, count=count: outputs.check_build(output, run, status="published", written=count),
        )
        found = harness.race({title: build}, runs)[title]
        parts = [statistics.median(run.result[name] for run in found) for name in ("alone", "threads", "workers")]
        shares = [part / sum(parts) for part in parts]
        busy = min(MOST_THREADS, -(-count // PARTITION_ROWS))
        predicted = f"{speed_up(*shares[:2], 1):.1f}× to {speed_up(*shares[:2], busy):.1f}×"
        verdict = target(f"at most {limit:.0%} alone", shares[0] <= limit)
        yield [f"{count:,} {title}", f"{sum(parts):.1f} s", *(f"{share:.1%}" for share in shares), predicted, verdict]


if __name__ == "__main__":
    asked = harness.arguments(__doc__, ROWS)
    harness.table(
        "CPU time that does not spread",
        ["Input", "CPU", "Alone", "In threads", "In workers", f"Calculated for {PREDICTED_CORES} cores", "Target"],
        rows(asked.rows, asked.shrink, asked.runs),
    )
