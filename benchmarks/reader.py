"""`shardwright.load` against other readers, side by side. Makes its own inputs, and prints Markdown."""

import argparse
import platform
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path

import environments
import harness
import inputs
import keras
import numpy as np
import reader_photos
import tensorflow as tf
from others.pace import rate
from reader_photos import PEER_SCRIPTS, Photos

import shardwright
from shardwright.augment import CenterCrop, face

BATCH = 256
DEEP = 100 * 32 + 27  # late in an epoch, and last in its window
ROWS = ("raw", "resume", "release", "train", "centre", "camera", "s3")
# For each row of photos: its title, the crop, and the least ratio to each other reader that has a target.
PHOTO_ROWS = {
    "train": ("Random resized crop and flip", "train", {"hand-written": 1, "torchvision": 2}),
    "centre": ("Centre crop", "centre", {"hand-written": 0.8}),
    "camera": ("Random resized crop and flip, 12 megapixels", "train", {"hand-written": 2}),
}

Clock = Callable[[], float]


def make(folder: Path, count: int, shape: tuple[int, int, int]) -> shardwright.Dataset:
    """Noise, which as raw records costs what any image does."""
    folder.mkdir()
    images = np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)
    np.savez(folder / "source.npz", x_train=images, y_train=np.arange(count) % 10)
    shardwright.build(folder / "source.npz", folder / "dataset", workers=1)
    return shardwright.Dataset.open(folder / "dataset", 1)


def usual(dataset: shardwright.Dataset, layers: list[keras.Layer]) -> tf.data.Dataset:
    features = {"data": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}
    preprocess = keras.Sequential([*layers, keras.layers.Rescaling(1 / 255)])

    def parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        example = tf.io.parse_single_example(record, features)
        return tf.reshape(tf.io.decode_raw(example["data"], tf.uint8), dataset.shape), example["label"]

    return (
        tf.data.TFRecordDataset(dataset.files())
        .map(parse, tf.data.AUTOTUNE)
        .shuffle(20000)
        .repeat()
        .batch(BATCH)
        .map(lambda images, labels: (preprocess(images, training=True), labels), tf.data.AUTOTUNE)
        .prefetch(tf.data.AUTOTUNE)
    )


def ours(dataset: shardwright.Dataset, **options: object) -> tf.data.Dataset:
    return shardwright.load(dataset, batch_size=BATCH, shuffle=True, epochs=None, **options)


def first_batch(dataset: shardwright.Dataset, step: int, clock: Clock) -> tuple[float, float]:
    """Seconds from the call of `load`, and from the first `next`, which leaves out the making of the graph."""
    called = clock()
    iterator = iter(ours(dataset, start_step=step))
    asked = clock()
    next(iterator)
    return clock() - called, clock() - asked


def medians(measurements: Iterable[Callable[[], object]], rounds: int) -> np.ndarray:
    """They take turns, so that a passing load on the machine falls on all alike."""
    each = list(measurements)
    return np.median([[measure() for measure in each] for _ in range(rounds)], axis=0)


def rates(small: shardwright.Dataset, faces: shardwright.Dataset, rounds: int, clock: Clock) -> Iterator[list[str]]:
    layers = keras.layers
    turn_crop_flip = [layers.RandomRotation(5 / 360), layers.RandomCrop(112, 112), layers.RandomFlip("horizontal")]
    # Steps are whole epochs where the time allows: both readers fill their buffers in bursts.
    works = [
        ("28×28 raw", small, [], None, (235, 1175), 6),
        ("126×126×3 raw, centre crop to 112", faces, [layers.CenterCrop(112, 112)], CenterCrop(112), (64, 96), 1.8),
        ("the same, face preset", faces, turn_crop_flip, face(112), (16, 64), 3),
    ]
    for name, dataset, keras_layers, augment, steps, least in works:
        readers = usual(dataset, keras_layers), ours(dataset, augment=augment)
        harness.require(readers[0].element_spec == readers[1].element_spec, f"the readers' batches differ for {name}")
        theirs, mine = medians(
            (partial(rate, one, BATCH, n, clock) for one, n in zip(readers, steps, strict=True)), rounds
        )
        verdict = harness.target(f"at least {least}×", mine / theirs >= least)
        yield [name, f"{theirs:,.0f}", f"{mine:,.0f}", f"{mine / theirs:.1f}×", verdict]


def starts(dataset: shardwright.Dataset, rounds: int, clock: Clock) -> Iterator[list[str]]:
    times = medians((partial(first_batch, dataset, step, clock) for step in (0, DEEP)), rounds)
    for name, (fresh, resumed) in zip(("the call of `load`", "the first `next`"), times.T, strict=True):
        verdict = harness.target("at most 1.5×", resumed / fresh <= 1.5)
        yield [name, f"{fresh:.2f} s", f"{resumed:.2f} s", f"{resumed / fresh:.2f}×", verdict]


def compared(name: str, theirs: float, mine: float, least: float | None) -> list[str]:
    verdict = harness.target(f"at least {least}×", mine / theirs >= least) if least else ""
    return [name, f"{theirs:,.0f}", f"{mine:,.0f}", f"{mine / theirs:.2f}×", verdict]


def against_release(python: Path, datasets: list[shardwright.Dataset], rounds: int) -> Iterator[list[str]]:
    def run(interpreter: object) -> object:
        return harness.measure([interpreter, harness.HERE / "others/with_load.py", *(d.path for d in datasets)]).result

    found = medians((partial(run, each) for each in (python, sys.executable)), rounds)
    for name, (theirs, mine) in zip(("28×28", "126×126×3, centre crop", "face preset"), found.T, strict=True):
        yield compared(name, theirs, mine, 0.95)  # level, within the noise of a run


def photo_rates(row: str, photos: Photos, pythons: dict[str, Path], rounds: int, clock: Clock) -> Iterator[list[str]]:
    _, work, targets = PHOTO_ROWS[row]
    readers = reader_photos.ours(photos.dataset, work, photos.batch), reader_photos.hand_written(photos, work)
    harness.require(readers[0].element_spec == readers[1].element_spec, f"the readers' batches differ for {row}")
    measurements = [partial(rate, reader, photos.batch, photos.steps, clock) for reader in readers]
    measurements += [reader_photos.peer(name, python, photos, work) for name, python in pythons.items()]
    mine, *others = medians(measurements, rounds)
    for name, theirs in zip(["hand-written", *pythons], others, strict=True):
        yield compared(name, theirs, mine, targets.get(name))


def from_bucket(photos: Photos, rounds: int, clock: Clock) -> Iterator[list[str]]:
    with reader_photos.slow_bucket(photos.dataset, 0.03) as url:
        readers = [reader_photos.ours(dataset, "train", photos.batch) for dataset in (photos.dataset, url)]
        steps = 2 * photos.steps  # long against the windows that were fetched during the warm-up
        local, remote = medians((partial(rate, reader, photos.batch, steps, clock) for reader in readers), rounds)
    yield compared(PHOTO_ROWS["train"][0], local, remote, 0.8)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, help="default: all, and `release` if --release is given")
    parser.add_argument("--peers", nargs="*", choices=PEER_SCRIPTS, default=list(PEER_SCRIPTS), help="default: all")
    for name in PEER_SCRIPTS:
        parser.add_argument(f"--{name}", type=Path, metavar="PYTHON", help="one that has it; default: install it")
    parser.add_argument("--release", type=Path, metavar="PYTHON", help="one that has an earlier Shardwright")
    parser.add_argument("--rounds", type=int, default=3, help="measurements, of which the median is shown")
    parser.add_argument("--shrink", type=int, default=1, metavar="N", help="use an Nth of the photos, for a trial")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU seconds, for a machine that is busy")
    arguments = parser.parse_args()
    arguments.rows = arguments.rows or [row for row in ROWS if row != "release" or arguments.release]
    if arguments.rounds < 1 or not 1 <= arguments.shrink <= 10:
        parser.error("--rounds starts at 1, and --shrink is from 1 to 10")
    if "release" in arguments.rows and not arguments.release:
        parser.error("the row `release` needs --release")
    if arguments.cpu_time and (
        "release" in arguments.rows or (arguments.peers and set(arguments.rows) & {*PHOTO_ROWS})
    ):
        parser.error("--cpu-time counts only this process: give an empty --peers, and no --release")
    return arguments


def raw_tables(arguments: argparse.Namespace, clock: Clock) -> None:
    with harness.scratch() as scratch:
        small, faces = make(scratch / "small", 60_000, (28, 28, 1)), make(scratch / "faces", 8192, (126, 126, 3))
        if "raw" in arguments.rows:
            header = ["Work", "Usual reader", "`load`", "Ratio", "Target"]
            harness.table("Images a second", header, rates(small, faces, arguments.rounds, clock))
        if "resume" in arguments.rows:
            header = ["From", "At step 0", f"At step {DEEP:,}", "Ratio", "Target"]
            harness.table("Time to the first batch of 126×126×3", header, starts(faces, arguments.rounds, clock))
        if "release" in arguments.rows:
            found = against_release(arguments.release, [small, faces], arguments.rounds)
            harness.table("Raw images a second", ["Work", "The release", "Now", "Ratio", "Target"], found)


def photo_tables(arguments: argparse.Namespace, clock: Clock) -> None:
    @cache
    def photos(camera: bool) -> Photos:
        make_folder, count, batch, steps = (
            (inputs.camera_photos, 240, 16, 12) if camera else (inputs.photos, 12_000, 128, 50)
        )
        folder = harness.warm(make_folder(count // arguments.shrink))
        return Photos(folder, reader_photos.built(folder), batch, max(steps // arguments.shrink // 2 * 2, 4))

    for row in filter(PHOTO_ROWS.__contains__, arguments.rows):
        pythons = {name: getattr(arguments, name) or environments.python_of(name) for name in arguments.peers}
        found = photo_rates(row, photos(row == "camera"), pythons, arguments.rounds, clock)
        harness.table(f"{PHOTO_ROWS[row][0]}: images a second", ["Reader", "Its", "`load`", "Ratio", "Target"], found)
    if "s3" in arguments.rows:
        found = from_bucket(photos(False), arguments.rounds, clock)
        harness.table("With 30 ms a request: images a second", ["Work", "Disk", "S3", "Ratio", "Target"], found)


def main() -> None:
    arguments = parse_arguments()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    print(f"\n{platform.machine()}, {harness.CORES} cores.{' Seconds are CPU seconds.' * arguments.cpu_time}")
    if {"raw", "resume", "release"} & set(arguments.rows):
        raw_tables(arguments, clock)
    photo_tables(arguments, clock)


if __name__ == "__main__":
    main()
