"""`load_balanced`: batches of P classes × K images, for metric learning."""

import math
import warnings
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from shardwright import storage
from shardwright.dataset import Dataset
from shardwright.errors import ShardwrightError
from shardwright.format.version import Splits, Version
from shardwright.reader import arguments
from shardwright.reader.order import window_steps
from shardwright.reader.permutation import Integers, mix, permute, root_key
from shardwright.reader.records import REMEDY, Records, open_version
from shardwright.reader.tensorflow.annotations import BoxFormat, PadTo
from shardwright.reader.tensorflow.batches import Augment, Finish, Window, assemble, grid, share_of
from shardwright.reader.tensorflow.decode import Fit, Scaling
from shardwright.reader.tensorflow.epochs import Path

_WINDOW_RECORDS = 1024  # each record is read on its own, so a longer window would only delay the first batch


@dataclass(frozen=True)
class Sampler:
    """Classes take turns, in a new order each round; a class's images are drawn anew each time."""

    sizes: NDArray[np.int64]  # the number of images in each class, which is at least `images`
    classes: int
    images: int
    seed: int

    def members(self, xp: ModuleType, step: Integers, slot: Integers) -> Integers:
        """The image in each slot, counted through the classes in order. `xp` has NumPy's `take`."""
        count = len(self.sizes)
        turns, place = count // self.classes, slot // self.images
        key = mix(root_key(self.seed, "classes"), step // turns)
        chosen = permute(step % turns * self.classes + place, count, math.isqrt(count), key)
        columns = self.sizes, np.sqrt(self.sizes).astype(np.int64), np.cumsum(self.sizes) - self.sizes
        size, side, first = (xp.take(column, chosen) for column in columns)
        return first + permute(slot % self.images, size, side, mix(mix(root_key(self.seed, "images"), step), place))


def load_balanced(
    dataset: Dataset | Path,
    split: Splits = "train",
    *,
    classes_per_batch: int,
    images_per_class: int,
    version: int | None = None,
    seed: int = 0,
    steps: int | None = None,
    start_step: int = 0,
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
) -> tf.data.Dataset:
    """Global batches of `classes_per_batch` classes, each with `images_per_class` different images in a row.

    They are sampled, so there are no epochs: `steps` ends the run, and None never does. Unlabelled images and classes
    with too few are left out. An image with several labels, boxes or a mask belongs to every class that it has.
    The other arguments are those of `load`.
    """
    classes = arguments.whole("classes_per_batch", classes_per_batch, 1, arguments.MAX_BATCH)
    images = arguments.whole("images_per_class", images_per_class, 1, arguments.MAX_BATCH // classes)
    seed, start_step = arguments.whole("seed", seed), arguments.whole("start_step", start_step, 0, arguments.MAX_STEP)
    stop = 2**40 if steps is None else arguments.whole("steps", steps, start_step, arguments.MAX_STEP)
    share = share_of(classes * images, context)
    opened = open_version(dataset, version, start_step, share)
    records = Records.of(opened, split)
    finish = Finish.checked(
        records, share, size, fit, augment, scale, channels_first, one_hot, as_dict, box_format, max_boxes, pad_to
    )
    numbers, sizes = _by_class(*_originals(opened, records), classes, images)
    sampler = Sampler(sizes, classes, images, seed)
    table = tf.constant(numbers)
    span = min(window_steps(classes * images, records.record_bytes), -(-_WINDOW_RECORDS // (classes * images)))

    def plan(index: tf.Tensor) -> Window:
        first = start_step + index * span
        step, replica, row = grid(share, first, tf.minimum(first + span, stop))
        slot = replica * share.batch_size + row
        keys = mix(mix(root_key(seed, "augment"), step), slot)
        chosen = tf.gather(table, sampler.members(tf.experimental.numpy, step, slot))
        return Window(chosen, keys, step[:, 0] * 0 + share.batch_size, first * 0)

    length = None if steps is None else (stop - start_step) * share.local
    return assemble(range(-(-(stop - start_step) // span)), plan, finish, "drop", length, context is not None)


def _originals(version: Version, records: Records) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """The record number of each input's first copy, once for each of its labels, and those. They are in the index."""
    import pyarrow as pa  # only this reader needs Arrow

    from shardwright.format import rows

    if not records.classes:
        raise ShardwrightError(
            f"load_balanced takes turns among classes, and this dataset of the task {version.manifest.task!r} has "
            "none. To draw some records more often, use load_weighted."
        )
    column = "labels" if any(feature.holds_labels for feature in version.manifest.annotations.values()) else "label"
    try:
        parts = [
            rows.read_parquet(path, ["shard", "offset", column], rows.ANNOTATED_INDEX) for path in version.index_files()
        ]
    except (FileNotFoundError, ValueError) as error:
        raise ShardwrightError(f"{error}. {REMEDY}") from error
    table = pa.concat_tables(parts).drop_null()
    if column == "labels":
        sets = table[column].combine_chunks()
        table = (
            table.select(["shard", "offset"]).take(sets.value_parent_indices()).append_column("label", sets.flatten())
        )
    grouped = table.group_by("shard", use_threads=False)
    by_shard = grouped.aggregate([("offset", "list"), ("label", "list")])
    row_of = {version.file(shard): row for row, shard in enumerate(by_shard["shard"].to_pylist())}
    numbers, labels = [np.zeros(0, np.int64)], [np.zeros(0, np.int32)]
    for path, start, offsets in zip(records.files, records.starts, records.offsets, strict=True):
        if (row := row_of.get(path)) is not None:
            stored = np.frombuffer(storage.read(offsets), "<i8")
            numbers.append(start + np.searchsorted(stored, rows.array(by_shard["offset_list"][row].values)))
            labels.append(rows.array(by_shard["label_list"][row].values))
    number, label = np.concatenate(numbers), np.concatenate(labels)
    return number[label >= 0], label[label >= 0]


def _by_class(
    numbers: NDArray[np.int64], labels: NDArray[Any], classes: int, images: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The records of the classes that are large enough, class after class, and the sizes of those classes."""
    sizes = np.bincount(labels)
    enough = sizes >= images
    if enough.sum() < classes:
        raise ShardwrightError(
            f"classes_per_batch={classes}, but only {enough.sum()} classes have images_per_class={images} different "
            "images. Lower one of them."
        )
    if small := int(np.count_nonzero(sizes[~enough])):
        warnings.warn(f"Left out, with fewer than {images} images: {small} class{'es' * (small > 1)}.", stacklevel=3)
    order = np.lexsort((numbers, labels))
    return numbers[order][enough[labels[order]]], sizes[enough]
