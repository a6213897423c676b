"""What a rebuild costs, as a share of the full build: by default, and with --keep-shards."""

import os
import random
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import harness
import inputs
import outputs
import revisions
from harness import HERE, PHOTO_FLAGS, SHARDWRIGHT, Run, median, megabytes, peak, target, timing

FULL, UNCHANGED, LISTING, EDITED = "full", "no change", "bare listing", "1% changed"
# A number of images, and the most that each rebuild may cost.
ROWS = {
    "1x": (12_000, {UNCHANGED: 0.20, EDITED: 0.35}),
    "10x": (120_000, {UNCHANGED: 0.05, EDITED: 0.20}),
    "small": (700_000, {UNCHANGED: 0.20}),
}
# For --keep-shards: a number of photos, their raw size, and the most time that a night which adds 1% may take.
KEPT_ROWS = {"kept-1x": (12_000, 128, None), "kept-10x": (120_000, 128, 0.08), "kept-tiny": (12_000, 32, None)}
NIGHTS = 5
_SETTLE_SECONDS = 3  # a build distrusts the stamps of files this new, which a nightly build would not meet


def _builder(source: Path, output: Path, flags: Sequence[object], env: Mapping[str, str]) -> Callable[..., Run]:
    def build(**expected: object) -> Run:
        run = harness.measure(harness.build(source, output, *flags), env)
        outputs.check_build(output, run, **expected)
        return run

    return build


def _listing(source: Path, count: int) -> Run:
    run = harness.measure([sys.executable, HERE / "others/listing.py", source])
    harness.require(run.result == count, f"the listing found {run.result} files")
    return run


def _photo_round(count: int, env: Mapping[str, str]) -> dict[str, Run]:
    with harness.scratch() as folder:
        source = folder / "source"
        shutil.copytree(harness.warm(inputs.photos(count)), source, copy_function=os.link)
        build = _builder(source, folder / "output", PHOTO_FLAGS, env)
        time.sleep(_SETTLE_SECONDS)
        runs = {
            FULL: build(status="published", decoded=count, written=count),
            UNCHANGED: build(status="unchanged", decoded=0, version=1),
            LISTING: _listing(source, count),
        }
        edited = [number * 101 % count for number in range(max(1, count // 100))]  # 101 reaches every class
        for number in edited:
            path = source / inputs.photo_key(number)
            path.unlink()  # writing in place would change the cached input too
            path.write_bytes(inputs.photo(number, seed=2))
        time.sleep(_SETTLE_SECONDS)
        return runs | {EDITED: build(status="published", decoded=len(edited), written=count)}


def _small_round(count: int, env: Mapping[str, str]) -> dict[str, Run]:
    with harness.scratch() as folder:
        build = _builder(harness.warm(inputs.garments(count)), folder / "output", (), env)
        time.sleep(_SETTLE_SECONDS)
        return {
            FULL: build(status="published", decoded=count, written=count),
            UNCHANGED: build(status="unchanged", decoded=0, version=1),
        }


def rows(name: str, shrink: int, runs: int, versions: Mapping[str, Mapping[str, str]]) -> Iterator[list[str]]:
    count, limits = ROWS[name]
    count = max(70, count // shrink)
    title, one_round = ("small images, raw", _small_round) if name == "small" else ("photos to 256×256", _photo_round)
    rounds = [{version: one_round(count, env) for version, env in versions.items()} for _ in range(runs)]

    def times(kind: str, version: str = revisions.OURS) -> list[Run]:
        return [found[version][kind] for found in rounds]

    for kind in rounds[0][revisions.OURS]:
        share = median(times(kind)) / median(times(FULL))
        note = target(f"at most {limits[kind]:.0%}", share <= limits[kind]) if kind in limits else ""
        beside = [timing(times(kind, version)) for version in versions if version != revisions.OURS]
        if kind == LISTING:
            note = f"no change takes {median(times(UNCHANGED)) / median(times(LISTING)):.1f}× as long"
            beside = [""] * len(beside)
        memory = megabytes(peak(times(kind))) if peak(times(kind)) else ""  # a short run ends before any sample
        yield [f"{count:,} {title}", kind, timing(times(kind)), *beside, memory, f"{share:.1%}", note]


def _stored(folder: Path) -> int:
    """The disk that a folder takes, as `du` counts it."""
    return sum({status.st_ino: 512 * status.st_blocks for status in map(os.stat, folder.rglob("*"))}.values())


def _night(source: Path, output: Path, size: int, **expected: object) -> Run:
    time.sleep(_SETTLE_SECONDS)
    run = harness.measure(harness.build(source, output, "--size", size, "--keep-shards"))
    found = {name: run.result[name] for name in expected}
    harness.require(run.result["status"] == "published" and found == expected, f"the build reported {run.result}")
    return run


def kept_rows(name: str, shrink: int) -> Iterator[list[str]]:
    """One dataset's life: a full build, five nights that each add 1%, and nights that delete at random."""
    count, size, limit = KEPT_ROWS[name]
    count = max(100, count // shrink)
    step, title = count // 100, f"{count:,} at {size}×{size}"
    with harness.scratch() as folder:
        source, output = folder / "source", folder / "output"
        shutil.copytree(harness.warm(inputs.photos(count)), source, copy_function=os.link)
        full = _night(source, output, size, decoded=count, written=count)
        whole = _stored(output)
        yield [title, "full", timing([full]), "100%", f"{full.written / whole:.0%}", "", f"{megabytes(whole)} stored"]

        def row(kind: str, runs: list[Run], notes: list[str]) -> list[str]:
            last, written = runs[-1].result, max(run.written for run in runs) / whole
            shards = f"{last['kept_shards']} of {last['kept_shards'] + last['new_shards']}"
            share = median(runs) / full.seconds
            return [title, kind, timing(runs), f"{share:.1%}", f"{written:.1%}", shards, "; ".join(notes)]

        nights = []
        for total in range(count + step, count + (NIGHTS + 1) * step, step):
            for number in range(total - step, total):
                (source / inputs.photo_key(number)).write_bytes(inputs.photo(number))
            nights.append(_night(source, output, size, decoded=step, written=total))
        growth = _stored(output) / whole
        notes = [target("at most 3% written", max(run.written for run in nights) <= 0.03 * whole)]
        notes += [target(f"at most {limit:.0%} of the time", median(nights) <= limit * full.seconds)] if limit else []
        notes += [target(f"{growth:.2f}× the disk after five, at most 1.2×", growth <= 1.2)]
        harness.measure([SHARDWRIGHT, "verify", output])
        yield row("1% added", nights, notes)

        left = random.Random(0).sample(range(total), total)
        for deleted in sorted({min(10, step), step}):
            for _ in range(deleted):
                (source / inputs.photo_key(left.pop())).unlink()
            run = _night(source, output, size, decoded=0, written=len(left))
            harness.measure([SHARDWRIGHT, "prune", output, "--keep", 1, "--older-than", 0])
            harness.measure([SHARDWRIGHT, "verify", output])
            yield row(f"{deleted:,} deleted at random", [run], [])


if __name__ == "__main__":
    asked = harness.arguments(__doc__, [*ROWS, *KEPT_ROWS], beside=revisions.BESIDE)
    versions = revisions.versions(asked.beside)
    if names := [name for name in asked.rows if name in ROWS]:
        harness.table(
            "Rebuilds",
            ["Input", "Build", *versions, "Peak memory", "Share of full", "Target"],
            (row for name in names for row in rows(name, asked.shrink, asked.runs, versions)),
        )
    if names := [name for name in asked.rows if name in KEPT_ROWS]:
        harness.table(
            "Rebuilds with --keep-shards, to raw records",
            ["Photos", "Build", "Time", "Share of full", "Written, of the dataset", "Shards kept", "Targets"],
            (row for name in names for row in kept_rows(name, asked.shrink)),
        )
