"""`load`: every record once an epoch."""

import os
from collections.abc import Sequence

import tensorflow as tf
from numpy.typing import DTypeLike

from shardwright.dataset import Dataset
from shardwright.format.version import Splits
from shardwright.reader import foreign
from shardwright.reader.order import held, positions
from shardwright.reader.permutation import mix, root_key
from shardwright.reader.records import Records, open_version
from shardwright.reader.schedule import Epochs, Remainder, Schedule
from shardwright.reader.tensorflow.annotations import BoxFormat, PadTo
from shardwright.reader.tensorflow.batches import Augment, Finish, Window, assemble, grid, share_of
from shardwright.reader.tensorflow.decode import Fit, Scaling

Path = str | os.PathLike[str]


def load(
    dataset: Dataset | Path | Sequence[Path],
    split: Splits = "train",
    *,
    batch_size: int,
    version: int | None = None,
    shuffle: bool = False,
    seed: int = 0,
    epochs: Epochs = "once",
    start_step: int = 0,
    remainder: Remainder = "keep",
    context: tf.distribute.InputContext | None = None,
    size: int | tuple[int, int] | None = None,
    fit: Fit | None = None,
    augment: Augment = None,
    scale: Scaling = "auto",
    channels_first: bool = False,
    one_hot: bool | int = False,
    as_dict: bool = False,
    box_format: BoxFormat = "yxyx",
    max_boxes: int | None = None,
    pad_to: PadTo = "dataset",
    shape: Sequence[int | None] | None = None,
    dtype: DTypeLike | None = None,
) -> tf.data.Dataset:
    """Batches of `(image, label)`: every record once an epoch, and equal steps on every replica.

    In other tasks the label is a multi-hot vector, a number, `{"boxes", "labels"}` padded with -1, or a mask.
    Samples that are vectors come as `{"data", "length"}`, padded with zeros.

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
        size: Resize to this, by `fit`: "crop", "pad" or "stretch". It is "pad" with boxes or masks, else "crop".
        augment: "cifar", "face", "imagenet", or steps from `shardwright.augment`.
        scale: "unit" is [0, 1], "symmetric" [-1, 1]; "dataset" and "image" standardise; "none" keeps the stored dtype.
            "auto" is "unit" for uint8 and uint16, and otherwise the stored values as float32.
            `(mean, std)` standardises by your own figures, which for uint8 and uint16 are for values in [0, 1].
        one_hot: True, or the number of classes.
        as_dict: Yield `data`, `label`, `key` and any further features by name. Only then are crowds among the boxes.
        box_format: One of Keras's names, such as "xyxy" or "rel_center_xywh".
        max_boxes: The number that an image's boxes are padded to. By default, the most that any image has.
        pad_to: Pad boxes, arrays and vectors to the longest in the "dataset", for static shapes, or in each "batch".
    """
    schedule = Schedule.checked(batch_size, shuffle, seed, epochs, start_step, remainder)
    seed, start_step, share = schedule.seed, schedule.start_step, share_of(schedule.batch_size, context)
    if shape is None and dtype is None:
        records = Records.of(open_version(dataset, version, start_step, share), split)
    else:
        records = foreign.survey(dataset, split, version, shape, dtype, size is not None)
    form = channels_first, one_hot, as_dict, box_format, max_boxes, pad_to
    finish = Finish.checked(records, share, size, fit, augment, scale, *form, trains=schedule.shuffle)

    run = schedule.over(records)
    order, steps = run.order, run.steps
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
    end = tf.int64.max if schedule.epochs is None else schedule.epochs * windows
    length = None if run.length is None else run.length * share.local
    return assemble(range(begin, end), plan, finish, remainder, length, context is not None)
