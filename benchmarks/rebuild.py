"""A rebuild of photos with nothing changed, and with 1% changed, as a share of the full build's time."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import harness
import inputs
import outputs
from harness import PHOTO_FLAGS, Run, median, megabytes, peak, target, timing

# A number of photos, and the most that a rebuild may cost with no change and with 1% changed.
ROWS = {"1x": (12_000, 0.20, 0.35), "10x": (120_000, 0.05, 0.20)}
_SETTLE_SECONDS = 3  # a build distrusts the stamps of files this new, which a nightly build would not meet


def _build(source: Path, output: Path, **expected: object) -> Run:
    run = harness.measure(harness.build(source, output, *PHOTO_FLAGS))
    outputs.check_build(output, run, **expected)
    return run


def _round(photos: Path, count: int) -> tuple[Run, Run, Run]:
    with harness.scratch() as folder:
        source, output = folder / "source", folder / "output"
        shutil.copytree(photos, source, copy_function=os.link)
        time.sleep(_SETTLE_SECONDS)
        full = _build(source, output, status="published", decoded=count, written=count)
        unchanged = _build(source, output, status="unchanged", decoded=0, version=1)
        edited = [number * 101 % count for number in range(max(1, count // 100))]  # 101 reaches every class
        for number in edited:
            path = source / inputs.photo_key(number)
            path.unlink()  # writing in place would change the cached input too
            path.write_bytes(inputs.photo(number, seed=2))
        time.sleep(_SETTLE_SECONDS)
        return full, unchanged, _build(source, output, status="published", decoded=len(edited), written=count)


def rows(name: str, shrink: int, runs: int) -> Iterator[list[str]]:
    count, *limits = ROWS[name]
    count = max(1, count // shrink)
    photos = harness.warm(inputs.photos(count))
    full, *rebuilds = zip(*(_round(photos, count) for _ in range(runs)), strict=True)
    yield [f"{count:,}", "full", timing(full), megabytes(peak(full)), "100%", ""]
    for kind, times, limit in zip(("no change", "1% changed"), rebuilds, limits, strict=True):
        share = median(times) / median(full)
        verdict = target(f"at most {limit:.0%}", share <= limit)
        yield [f"{count:,}", kind, timing(times), megabytes(peak(times)), f"{share:.1%}", verdict]


if __name__ == "__main__":
    asked = harness.arguments(__doc__, ROWS)
    harness.table(
        "Rebuilds, to 256×256 JPEG",
        ["Photos", "Build", "Time", "Peak memory", "Share of full", "Target"],
        (row for name in asked.rows for row in rows(name, asked.shrink, asked.runs)),
    )
