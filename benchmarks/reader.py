"""`shardwright.load` against the usual tf.data reader, side by side. Makes its own inputs, and prints Markdown."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import shardwright
from shardwright.augment import CenterCrop, face

BATCH = 256
ROUNDS = 3


def make(folder: Path, count: int, shape: tuple[int, int, int]) -> shardwright.Dataset:
    """Noise, which as raw records costs what any picture does."""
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


def rate(batches: tf.data.Dataset, steps: int, clock: Callable[[], float]) -> float:
    """Images a second, after a fifth as many steps again have used up what was read ahead at the start."""
    iterator = iter(batches)
    for _ in range(1 + steps // 5):
        next(iterator)
    start = clock()
    for _ in range(steps):
        next(iterator)
    return steps * BATCH / (clock() - start)


def first_batch(dataset: shardwright.Dataset, step: int, clock: Callable[[], float]) -> float:
    start = clock()
    iterator = iter(ours(dataset, start_step=step))
    next(iterator)
    return clock() - start


def medians(*measurements: Callable[[], float], rounds: int) -> list[float]:
    """They take turns, so that a passing load on the machine falls on all alike."""
    results = [[measure() for measure in measurements] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*results, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="measurements, of which the median is shown")
    parser.add_argument("--cpu-time", action="store_true", help="count CPU seconds, for a machine that is busy")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    layers = keras.layers
    with tempfile.TemporaryDirectory() as scratch:
        small = make(Path(scratch, "small"), 60_000, (28, 28, 1))
        faces = make(Path(scratch, "faces"), 8_000, (126, 126, 3))
        turn_crop_flip = [layers.RandomRotation(5 / 360), layers.RandomCrop(112, 112), layers.RandomFlip("horizontal")]
        # Steps are whole epochs where the time allows: both readers fill their buffers in bursts.
        works = [
            ("28×28 raw", small, [], None, (235, 1175), 6),
            ("126×126×3 raw, centre crop to 112", faces, [layers.CenterCrop(112, 112)], CenterCrop(112), (63, 94), 1.8),
            ("the same, face preset", faces, turn_crop_flip, face(112), (16, 47), 3),
        ]
        print("| Work | Usual reader, images/s | `load`, images/s | Ratio | Target |\n|---|---|---|---|---|")
        for name, dataset, keras_layers, augment, steps, target in works:
            readers = zip((usual(dataset, keras_layers), ours(dataset, augment=augment)), steps, strict=True)
            theirs, mine = medians(*(lambda r=r: rate(*r, clock) for r in readers), rounds=arguments.rounds)
            print(f"| {name} | {theirs:,.0f} | {mine:,.0f} | {mine / theirs:.1f}× | {target}× |", flush=True)
        deep = 100 * faces.steps("train", BATCH) + 27
        starts = (lambda step=step: first_batch(faces, step, clock) for step in (0, deep))
        fresh, resumed = medians(*starts, rounds=arguments.rounds)
        print(
            f"\nFirst batch, from the call of `load`: {fresh:.2f} s at step 0 and {resumed:.2f} s at step {deep:,}, "
            f"a ratio of {resumed / fresh:.2f} (target: at most 1.5)."
        )


if __name__ == "__main__":
    main()
