"""`shardwright.load` against the usual tf.data reader, side by side. Makes its own inputs, and prints Markdown."""

import argparse
import platform
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import harness
import keras
import numpy as np
import tensorflow as tf

import shardwright
from shardwright.augment import CenterCrop, face

BATCH = 256
DEEP = 100 * 32 + 27  # late in an epoch, and last in its window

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


def rate(batches: tf.data.Dataset, steps: int, clock: Clock) -> float:
    """Images a second, after a fifth as many steps again have used up what was read ahead at the start."""
    iterator = iter(batches)
    for _ in range(1 + steps // 5):
        next(iterator)
    start = clock()
    for _ in range(steps):
        next(iterator)
    return steps * BATCH / (clock() - start)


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
        theirs, mine = medians((partial(rate, *pair, clock) for pair in zip(readers, steps, strict=True)), rounds)
        verdict = harness.target(f"at least {least}×", mine / theirs >= least)
        yield [name, f"{theirs:,.0f}", f"{mine:,.0f}", f"{mine / theirs:.1f}×", verdict]


def starts(dataset: shardwright.Dataset, rounds: int, clock: Clock) -> Iterator[list[str]]:
    times = medians((partial(first_batch, dataset, step, clock) for step in (0, DEEP)), rounds)
    for name, (fresh, resumed) in zip(("the call of `load`", "the first `next`"), times.T, strict=True):
        verdict = harness.target("at most 1.5×", resumed / fresh <= 1.5)
        yield [name, f"{fresh:.2f} s", f"{resumed:.2f} s", f"{resumed / fresh:.2f}×", verdict]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="measurements, of which the median is shown")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU seconds, for a machine that is busy")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds starts at 1")
    timing = arguments.rounds, time.process_time if arguments.cpu_time else time.perf_counter
    print(f"\n{platform.machine()}, {harness.CORES} cores.{' Seconds are CPU seconds.' * arguments.cpu_time}")
    with harness.scratch() as scratch:
        small, faces = make(scratch / "small", 60_000, (28, 28, 1)), make(scratch / "faces", 8192, (126, 126, 3))
        header = ["Work", "Usual reader", "`load`", "Ratio", "Target"]
        harness.table("Images a second", header, rates(small, faces, *timing))
        header = ["From", "At step 0", f"At step {DEEP:,}", "Ratio", "Target"]
        harness.table("Time to the first batch of 126×126×3", header, starts(faces, *timing))


if __name__ == "__main__":
    main()
