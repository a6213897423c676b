"""`load`: every record once an epoch."""

import os
from collections.abc import Sequence
from typing import Literal

import tensorflow as tf
from numpy.typing import DTypeLike

from shardwright.dataset import Dataset
from shardwright.errors import ShardwrightError
from shardwright.format.version import Splits
from shardwright.reader import arguments, foreign
from shardwright.reader.order import Order, held, positions
from shardwright.reader.permutation import mix, root_key
from shardwright.reader.records import Records, open_version
from shardwright.reader.tensorflow.batches import Augment, Finish, Window, assemble, grid, share_of
from shardwright.reader.tensorflow.decode import Fit, Scaling

Path = str | os.PathLike[str]
Remainder = Literal["keep", "pad", "drop"]


def load(
    dataset: Dataset | Path | Sequence[Path],
    split: Splits = "train",
    *,
    batch_size: int,
    version: int | None = None,
    shuffle: bool = False,
    seed: int = 0,
    epochs: int | Literal["once"] | None = "once",
    start_step: int = 0,
    remainder: Remainder = "keep",
    context: tf.distribute.InputContext | None = None,
    size: int | tuple[int, int] | None = None,
    fit: Fit = "crop",
    augment: Augment = None,
    scale: Scaling = "auto",
    channels_first: bool = False,
    one_hot: bool | int = False,
    as_dict: bool = False,
    shape: Sequence[int | None] | None = None,
    dtype: DTypeLike | None = None,
) -> tf.data.Dataset:
    """Batches of `(image, label)`: every record once an epoch, and equal steps on every replica.

    Args:
        dataset: A `Dataset` or its path. With `shape` and `dtype`: other people's TFRecord files, as globs or paths.
        split: A name, or a list of names that are read as one split.
        batch_size: The global one, over all replicas.
        version: Needed to resume and on several hosts, unless `dataset` was opened with one.
        shuffle: A new order each epoch, from `seed`. Iterating again repeats the sequence, so it needs `epochs`.
        epochs: A number, or None for no end. One unless given.
        start_step: The global steps already taken, counted across epochs.
        remainder: For an epoch's last batch: "keep" it short, "pad" it and yield a weight too, or "drop" it.
        context: From `strategy.distribute_datasets_from_function`.
        size: Resize to this, by `fit`: "crop", "pad" or "stretch".
        augment: "cifar", "face", "imagenet", or steps from `shardwright.augment`.
        scale: "unit" is [0, 1], "symmetric" [-1, 1]; "dataset" and "image" standardise; "none" keeps the stored dtype.
            "auto" is "unit" for uint8 and uint16, and otherwise the stored values as float32.
            `(mean, std)` standardises by your own figures, which for uint8 and uint16 are for values in [0, 1].
        one_hot: True, or the number of classes.
        as_dict: Yield `data`, `label`, `key` and any further features by name.
    """
    batch_size = arguments.whole("batch_size", batch_size, 1, arguments.MAX_BATCH)
    start_step = arguments.whole("start_step", start_step, 0, arguments.MAX_STEP)
    seed, share = arguments.whole("seed", seed), share_of(batch_size, context)
    arguments.one_of("remainder", remainder, Remainder)
    if shuffle and epochs == "once":
        raise ShardwrightError(
            "shuffle=True needs epochs=, since iterating again repeats the same order. For Keras, give epochs=None "
            "here and steps_per_epoch=dataset.steps(...) to fit."
        )
    passes = (
        None
        if epochs is None
        else arguments.whole("epochs", 1 if epochs == "once" else epochs, 1, arguments.MAX_EPOCHS)
    )
    if shape is None and dtype is None:
        records = Records.of(open_version(dataset, version, start_step, share), split)
    else:
        records = foreign.survey(dataset, split, version, shape, dtype, size is not None)
    finish = Finish.checked(records, share, size, fit, augment, scale, channels_first, one_hot, as_dict)

    order = Order(records.count, batch_size, records.record_bytes, seed if shuffle else None)
    steps = records.count // batch_size if remainder == "drop" else order.steps
    if not steps:
        raise ShardwrightError(
            f"remainder='drop' would leave nothing of {records.count} records at batch_size={batch_size}. "
            "Use a smaller batch, or remainder='pad'."
        )
    if passes is not None and start_step > passes * steps:
        raise ShardwrightError(
            f"start_step={start_step} is past the end: {passes} epochs are {passes * steps} steps. "
            "`epochs` counts from step 0, so give the whole run's."
        )
    windows = order.window_of(steps - 1) + 1  # in an epoch, leaving out a last one that holds only a dropped batch

    def plan(index: tf.Tensor) -> Window:
        epoch, window = index // windows, index % windows
        first, stop = order.window_start(window), tf.minimum(order.window_start(window + 1), steps)
        seen = tf.maximum(start_step - epoch * steps - first, 0)
        if not shuffle:  # a shuffled window is fetched whole, since what is left of it lies scattered
            first, seen = first + seen, seen * 0
        step, replica, row = grid(share, first, stop)
        numbers = order.records(tf, epoch, window, positions(tf, order, share, step, replica, row))
        keys = mix(mix(root_key(seed, "augment"), epoch), numbers)
        return Window(numbers, keys, share.slots(held(tf, order, step), replica)[1][:, 0], seen * share.local)

    begin = start_step // steps * windows + order.window_of(start_step % steps)
    end, length = (
        (tf.int64.max, None) if passes is None else (passes * windows, (passes * steps - start_step) * share.local)
    )
    return assemble(range(begin, end), plan, finish, remainder, length, context is not None)
