"""Shardwright against TFDS, plain Beam, img2dataset, litdata and a bare Pillow pool."""

import argparse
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
    "litdata": ["litdata==0.2.76", "pillow"],
    "torchvision": ["torchvision==0.29.2"],  # this and Grain are peers in reader.py
    "grain": ["grain==0.2.19", "pillow"],
}


class Other(NamedTuple):
    environment: str
    script: str
    read: Callable[[Path], Iterable[outputs.Record]] = outputs.tfrecords
    cores: int = CORES
    flags: tuple[str, ...] = ()


def _litdata(folder: Path) -> Iterable[outputs.Record]:
    harness.measure([python_of("litdata"), HERE / "others/with_litdata.py", folder], {"BENCH_CORES": "1"})
    return outputs.pickled(folder)


PEERS = {
    "TFDS": Other("tfds", "with_tfds.py"),
    "plain Beam": Other("beam", "plain_beam.py"),
    "img2dataset": Other("img2dataset", "with_img2dataset.py", outputs.webdataset),
    "litdata": Other("litdata", "with_litdata.py", _litdata),
}
SOLO_BEAM, POOL, DRAFT_POOL = "plain Beam, one process", "bare Pillow pool", "bare Pillow pool, with `draft`"
PACKED = "Shardwright, from a .tar.gz"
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


def ours(source: Path, side: list[int], check: Check) -> Contender:
    flags = ["--size", *side, "--encoding", "jpeg", "--quality", 95] if side else []
    return Contender(
        lambda output: harness.build(source, output, *flags), lambda output, _: check(outputs.tfrecords(output), True)
    )


def compare(
    title: str,
    source: Path,
    side: list[int],
    check: Check,
    names: list[str],
    goal: float,
    asked: argparse.Namespace,
    packed: Path | None = None,
) -> None:
    contenders = {"Shardwright": ours(harness.warm(source), side, check)}
    if packed:
        harness.warm(packed.parent)
        contenders[PACKED] = ours(packed, side, check)
    contenders |= {name: other(name, source, side, check) for name in names if name not in asked.without}
    results = harness.race(contenders, asked.runs)
    ratios = {name: median(times) / median(results["Shardwright"]) for name, times in results.items()}
    fastest = min(ratios.keys() & {*PEERS, SOLO_BEAM, USUAL_BEAM}, key=ratios.get, default="")
    goals = {fastest: goal} | ({} if DRAFT_POOL in names else {POOL: 1})
    verdicts = {
        name: target(f"at least {least}", ratios[name] >= least) for name, least in goals.items() if name in ratios
    }
    if packed:
        verdicts[PACKED] = target("at most 1.25", ratios[PACKED] <= 1.25)
    harness.table(
        title,
        ["", "Time", "Peak memory", "Time ÷ ours", "Target"],
        (
            [name, timing(t), megabytes(peak(t)), f"{ratios[name]:.2f}", verdicts.get(name, "")]
            for name, t in results.items()
        ),
    )


_FOR_ARRAYS = ["TFDS", "plain Beam", SOLO_BEAM, USUAL_BEAM, "litdata"]


def fashion(asked: argparse.Namespace) -> None:
    def check(records: Iterable[outputs.Record], _: bool) -> None:
        outputs.check_fashion(records, asked.shrink)

    title = f"Fashion-MNIST, {70_000 // asked.shrink:,} images, IDX to raw shards"
    compare(title, inputs.fashion(asked.shrink), [], check, _FOR_ARRAYS, 1.7, asked)


def small(asked: argparse.Namespace) -> None:
    def check(records: Iterable[outputs.Record], _: bool) -> None:
        outputs.check_arrays(records, inputs.garment_arrays(count).values())

    count = max(70, 700_000 // asked.shrink)
    compare(f"{count:,} images of 28×28, IDX to raw shards", inputs.garments(count), [], check, _FOR_ARRAYS, 4, asked)


def _photo_check(source: Path, count: int, side: int, floors: tuple[int, int] = (30, 22)) -> Check:
    # JPEG's own loss is in these figures. OpenCV, in img2dataset, has another filter and rounds the crop.
    return lambda records, ours: outputs.check_photos(records, source, count, side, decibels=floors[not ours])


def photos(asked: argparse.Namespace) -> None:
    source = inputs.photos(count := max(1, 12_000 // asked.shrink))
    title, check = f"{count:,} JPEGs of about 500×375 to 256×256 JPEG", _photo_check(source, count, 256)
    compare(title, source, [256], check, [*PEERS, POOL], 2.2, asked, inputs.packed_photos(count))


def real(asked: argparse.Namespace) -> None:
    if asked.photos is None:
        print("The row `real` is left out, since it needs --photos.", file=sys.stderr)
        return
    source = inputs.real_photos(asked.photos.resolve(), count := max(1, 12_000 // asked.shrink))
    check = _photo_check(source, count, 256, (24, 18))  # with more detail and colour, they lose more
    compare(f"{count:,} copies of real photos to 256×256 JPEG", source, [256], check, [*PEERS, POOL], 2.5, asked)


def camera(asked: argparse.Namespace) -> None:
    source = inputs.camera_photos(count := max(1, 400 // asked.shrink))
    title, check = f"{count:,} JPEGs of 12 megapixels to 224×224 JPEG", _photo_check(source, count, 224)
    compare(title, source, [224], check, [*PEERS, POOL, DRAFT_POOL], 3, asked)


if __name__ == "__main__":
    ROWS = {row.__name__: row for row in (fashion, small, photos, real, camera)}
    asked = harness.arguments(
        __doc__,
        ROWS,
        photos={"type": Path, "metavar": "FOLDER", "help": "for the row `real`: JPEGs in a folder for each class"},
        without={"nargs": "+", "choices": list(OTHERS), "default": [], "metavar": "PEER", "help": "peers to leave out"},
    )
    for row in asked.rows:
        ROWS[row](asked)
