"""Shardwright against TFDS, plain Beam, img2dataset and a bare Pillow pool."""

import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import harness
import inputs
import outputs
from harness import CACHE, CORES, HERE, Contender, median, megabytes, peak, target, timing

_BEAM = ["apache-beam==2.78.0", "google-crc32c", "pillow"]
ENVIRONMENTS = {
    "beam": _BEAM,
    "tfds": [*_BEAM, "tensorflow-datasets==4.9.10", "tensorflow==2.21.0", "importlib_resources"],
    "img2dataset": ["img2dataset==1.47.0"],
    "torchvision": ["torchvision==0.29.2"],  # this and Grain are peers in reader.py
    "grain": ["grain==0.2.19", "pillow"],
}


class Other(NamedTuple):
    environment: str
    script: str
    read: Callable[[Path], Iterable[outputs.Record]] = outputs.tfrecords
    cores: int = CORES
    flags: tuple[str, ...] = ()


PEERS = {
    "TFDS": Other("tfds", "with_tfds.py"),
    "plain Beam": Other("beam", "plain_beam.py"),
    "img2dataset": Other("img2dataset", "with_img2dataset.py", outputs.webdataset),
}
SOLO_BEAM, POOL, DRAFT_POOL = "plain Beam, one process", "bare Pillow pool", "bare Pillow pool, with `draft`"
USUAL_BEAM = "plain Beam, one process, with `tf.train.Example`"
OTHERS = PEERS | {
    USUAL_BEAM: Other("tfds", "plain_beam.py", cores=1, flags=("--tensorflow",)),
    SOLO_BEAM: Other("beam", "plain_beam.py", cores=1),  # small arrays may cost more to send than to encode
    POOL: Other("beam", "pillow_pool.py", outputs.pickled),
    DRAFT_POOL: Other("beam", "pillow_pool.py", outputs.pickled, flags=("draft",)),
}

Check = Callable[[Iterable[outputs.Record], bool], None]  # the records, and whether they are ours


def python_of(environment: str) -> Path:
    folder, wanted = CACHE / "envs" / environment, ENVIRONMENTS[environment]
    python, installed = folder / "bin/python", folder / "installed"
    if not installed.exists() or installed.read_text().split() != wanted:
        print(f"Installing {environment}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
        installed.write_text("\n".join(wanted))
    return python


def other(name: str, source: Path, side: list[int], check: Check) -> Contender:
    environment, script, read, cores, flags = OTHERS[name]
    python = python_of(environment)
    return Contender(
        lambda output: [python, HERE / "others" / script, source, output, *side, *flags],
        lambda output, _: check(read(output), False),
        {"PYTHONPATH": str(HERE / "others"), "BENCH_CORES": str(cores)},
    )


def compare(title: str, source: Path, side: list[int], check: Check, names: list[str], goal: float, runs: int) -> None:
    flags = ["--size", *side, "--encoding", "jpeg", "--quality", 95] if side else []
    ours = Contender(
        lambda output: harness.build(source, output, *flags), lambda output, _: check(outputs.tfrecords(output), True)
    )
    harness.warm(source)
    results = harness.race({"Shardwright": ours} | {name: other(name, source, side, check) for name in names}, runs)
    ratios = {name: median(times) / median(results["Shardwright"]) for name, times in results.items()}
    goals = {min(ratios.keys() & {*PEERS, SOLO_BEAM, USUAL_BEAM}, key=ratios.get): goal} | (
        {} if DRAFT_POOL in names else {POOL: 1}
    )
    verdicts = {
        name: target(f"at least {least}", ratios[name] >= least) for name, least in goals.items() if name in ratios
    }
    harness.table(
        title,
        ["", "Time", "Peak memory", "Time ÷ ours", "Target"],
        (
            [name, timing(t), megabytes(peak(t)), f"{ratios[name]:.2f}", verdicts.get(name, "")]
            for name, t in results.items()
        ),
    )


def fashion(shrink: int, runs: int) -> None:
    def check(records: Iterable[outputs.Record], _: bool) -> None:
        outputs.check_fashion(records, shrink)

    title = f"Fashion-MNIST, {70_000 // shrink:,} images, IDX to raw shards"
    compare(title, inputs.fashion(shrink), [], check, ["TFDS", "plain Beam", SOLO_BEAM, USUAL_BEAM], 2.5, runs)


def _photos(kind: str, source: Path, count: int, side: int, floors: list[str], goal: float, runs: int) -> None:
    def check(records: Iterable[outputs.Record], ours: bool) -> None:
        # JPEG's own loss is in this figure. OpenCV, in img2dataset, has another filter and rounds the crop.
        outputs.check_photos(records, source, count, side, decibels=30 if ours else 22)

    compare(f"{count:,} {kind} to {side}×{side} JPEG", source, [side], check, [*PEERS, *floors], goal, runs)


def photos(shrink: int, runs: int) -> None:
    count = max(1, 12_000 // shrink)
    _photos("JPEGs of about 500×375", inputs.photos(count), count, 256, [POOL], 2.2, runs)


def camera(shrink: int, runs: int) -> None:
    count = max(1, 400 // shrink)
    _photos("JPEGs of 12 megapixels", inputs.camera_photos(count), count, 224, [POOL, DRAFT_POOL], 3, runs)


if __name__ == "__main__":
    ROWS = {row.__name__: row for row in (fashion, photos, camera)}
    asked = harness.arguments(__doc__, ROWS)
    for row in asked.rows:
        ROWS[row](asked.shrink, asked.runs)
