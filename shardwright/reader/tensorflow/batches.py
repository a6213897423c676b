"""The tf.data graph that all readers share: windows of record numbers in, finished batches out."""

import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import tensorflow as tf

from shardwright import augment as augmentation
from shardwright.errors import ShardwrightError
from shardwright.reader import arguments
from shardwright.reader.order import Share
from shardwright.reader.permutation import mix
from shardwright.reader.records import Records
from shardwright.reader.tensorflow import decode, regions
from shardwright.reader.tensorflow.fetch import fetch, offsets_table
from shardwright.reader.tensorflow.view import View

Augment = str | augmentation.Step | Sequence[augmentation.Step] | None

# How much is prepared in parallel. It is fixed, since tf.data's autotuner would use up to half of the machine's memory.
_CORES = os.cpu_count() or 1
_BATCHES = min(_CORES, 16)
_WINDOWS = min(max(_CORES // 4, 2), 4)  # for small records, fetching is most of the work
# The same for draws by weight, where all that is prepared delays an update. With the batch that is being cut, the two
# that are prefetched and those that a distribution strategy holds, it must stay within the 12 steps that are promised.
_WEIGHTED_WINDOWS, _WEIGHTED_BATCHES = 2, min(_BATCHES, 4)

_SMALL_PIXELS = 128 * 128  # below this, planning a region costs more than decoding the whole image
NUMBER = "number"  # of a record, in a batch that was drawn by weight


class Window(NamedTuple):
    """What a worker does next, with a row for each batch of a replica."""

    numbers: tf.Tensor  # [batches, batch size] of records
    keys: tf.Tensor  # [batches, batch size] of hashes, for augmentation
    real: tf.Tensor  # [batches]: how many records of each batch are real; the rest is padding
    skip: tf.Tensor  # leading batches that a resumed run has seen


@dataclass(frozen=True)
class Finish:
    """What becomes of a batch of serialised records."""

    records: Records
    size: decode.Size | None
    fit: decode.Fit
    steps: list[augmentation.Step]
    scale: decode.Scale | decode.Standard
    channels_first: bool
    one_hot: int  # the length of a one-hot label, or 0 for label ids
    as_dict: bool

    @classmethod
    def checked(
        cls,
        records: Records,
        share: Share,
        size: int | tuple[int, int] | None,
        fit: decode.Fit,
        augment: Augment,
        scale: decode.Scaling,
        channels_first: bool,
        one_hot: bool | int,
        as_dict: bool,
    ) -> Self:
        arguments.one_of("fit", fit, decode.Fit)
        sides = None if size is None else arguments.height_and_width(size)
        steps, sides = augmentation._resolve(augment, sides, records.shape)
        if sides is None and None in records.shape[:2] and (share.batch_size > 1 or steps) and not _crops(steps):
            raise ShardwrightError(
                "The images vary in size, and a batch has one size. To train on crops of the whole image, give "
                "augment='imagenet' with size=224, or start augment= with a crop. size=224 alone takes their middle."
            )
        if one_hot is True and not records.classes:
            raise ShardwrightError("one_hot=True: this data lists no classes. Give their number, as in one_hot=10.")
        depth = (
            records.classes if one_hot is True else arguments.whole("one_hot", one_hot or 0, 0, arguments.MAX_ONE_HOT)
        )
        if depth and depth < (records.classes or 0):
            raise ShardwrightError(f"one_hot={depth}: the labels need {records.classes} classes.")
        return cls(
            records, sides, fit, steps, decode.checked_scale(records, scale), channels_first, depth or 0, as_dict
        )

    def __call__(self, contents: tf.Tensor, keys: tf.Tensor, real: tf.Tensor, remainder: str, **more: tf.Tensor) -> Any:
        batch = decode.parse(self.records, contents, self.as_dict) | more
        images = self._images(contents, batch["data"], keys)
        batch["data"] = tf.transpose(images, [0, 3, 1, 2]) if self.channels_first else images
        if self.one_hot:
            fits = tf.reduce_max(batch["label"]) < self.one_hot  # a higher label would become zeros, as if unlabelled
            with tf.control_dependencies([tf.Assert(fits, [f"one_hot={self.one_hot} is too few for a label."])]):
                batch["label"] = tf.one_hot(batch["label"], self.one_hot)
        if remainder == "keep":
            batch = {name: values[:real] for name, values in batch.items()}
        elif remainder == "pad":
            counted = tf.sequence_mask(real, contents.shape[0])
            batch["weight"] = tf.cast(counted, tf.float32)
            if self.as_dict:
                batch["key"] = tf.where(counted, batch["key"], "")
        return (
            batch
            if self.as_dict
            else tuple(batch[name] for name in ("data", "label", "weight", *more) if name in batch)
        )

    def _images(self, contents: tf.Tensor, data: tf.Tensor, keys: tf.Tensor) -> tf.Tensor:
        """Decoded, augmented and scaled."""
        height, width, _ = self.records.shape
        size = None if self.size == (height, width) else self.size
        small = height is not None and width is not None and height * width < _SMALL_PIXELS
        if self.records.encoding == "raw" or small or (self.fit == "pad" if size else not _crops(self.steps)):
            return self._augmented(decode.decode(self.records, data, self.size, self.fit), keys, 0)
        files = regions.Files.of(self.records, data)
        view, bounds = files.view(size, self.fit)
        done = 0
        for step in _upright(self.steps):
            if isinstance(step, augmentation.ResizedCrop) and not view.exact:  # a second resizing has its own filter
                break
            before, view = view, step._apply(view, mix(keys, done))
            if tf.is_tensor(before.height) and isinstance(step, augmentation.RandomCrop | augmentation.CenterCrop):
                with tf.control_dependencies([_large_enough(step, view, files, contents)]):
                    bounds = tf.identity(bounds)
            done += 1
        render = partial(regions.render, files, view, bounds, bool(size))
        return render(self._scaled) if done == len(self.steps) else self._augmented(render(tf.identity), keys, done)

    def _augmented(self, images: tf.Tensor, keys: tf.Tensor, done: int) -> tf.Tensor:
        """After the steps beyond the first `done`, and scaled."""
        view = View.of(images)
        for place, step in enumerate(self.steps[done:], done):
            view = step._apply(view, mix(keys, place))
        return view.render(self._scaled)

    def _scaled(self, images: tf.Tensor) -> tf.Tensor:
        return decode.rescale(images, self.scale)


def _upright(steps: Sequence[augmentation.Step]) -> list[augmentation.Step]:
    """The leading crops and flips, which need no pixels to be planned."""
    return list(itertools.takewhile(lambda step: isinstance(step, augmentation._Sized | augmentation.Flip), steps))


def _crops(steps: Sequence[augmentation.Step]) -> bool:
    """Whether the steps give images one size before they need any pixels."""
    return any(isinstance(step, augmentation._Sized) for step in _upright(steps))


def _large_enough(step: augmentation.Step, cropped: View, files: regions.Files, contents: tf.Tensor) -> Any:
    short = tf.reduce_any(files.sides < [cropped.height, cropped.width], 1)
    culprit = tf.argmax(short)
    key = tf.io.parse_single_example(contents[culprit], {"key": tf.io.FixedLenFeature([], tf.string, "")})["key"]
    height, width = tf.unstack(tf.strings.as_string(tf.cast(files.sides[culprit], tf.int32)))
    remedy = ". Crop less, use ResizedCrop, or enlarge the images with size=."
    message = tf.strings.join([f"{step} is larger than the ", height, "x", width, " image ", key, remedy])
    return tf.Assert(~tf.reduce_any(short), [message])


def share_of(batch_size: int, context: tf.distribute.InputContext | None) -> Share:
    if context is None:
        return Share.of(batch_size, 1, 1, 0)
    if not isinstance(context, tf.distribute.InputContext):
        raise ShardwrightError(
            f"context={context!r}: it must be the tf.distribute.InputContext that "
            "strategy.distribute_datasets_from_function passes to your function."
        )
    replicas, pipelines, pipeline = context.num_replicas_in_sync, context.num_input_pipelines, context.input_pipeline_id
    if not 0 <= pipeline < pipelines <= replicas or replicas % pipelines:
        raise ShardwrightError(
            f"context has input pipeline {pipeline} of {pipelines}, and {replicas} replicas in sync. Pipelines count "
            "from 0, and each must feed the same number of replicas, which num_replicas_in_sync adds up."
        )
    if batch_size % replicas:
        raise ShardwrightError(
            f"A global batch of {batch_size} cannot be divided among {replicas} replicas. Use a multiple of {replicas}."
        )
    return Share.of(batch_size, replicas, pipelines, pipeline)


def grid(share: Share, first: tf.Tensor, stop: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """For the steps in [first, stop): the step and the replica of each batch, as columns, and a batch's rows."""
    batch = tf.range(first * share.local, stop * share.local)[:, None]
    return batch // share.local, share.first + batch % share.local, tf.range(share.batch_size, dtype=tf.int64)


# AutoGraph would rewrite all this code, for seconds, and bury our errors in its own tracebacks.
@tf.autograph.experimental.do_not_convert
def assemble(
    windows: range,
    plan: Callable[[tf.Tensor], Window],
    finish: Finish,
    remainder: str,
    length: int | None,
    sliced: bool,
    weighted: bool = False,
) -> tf.data.Dataset:
    """The batches of the windows: `length` of them, or no end. `sliced` says that they are one worker's already.

    If `weighted`, little is read ahead, and a batch holds its records' numbers.
    """
    windows_ahead, batches_ahead = (_WEIGHTED_WINDOWS, _WEIGHTED_BATCHES) if weighted else (_WINDOWS, _BATCHES)

    def read(table: tf.Tensor) -> tf.data.Dataset:
        def fetched(index: tf.Tensor) -> tuple[tf.Tensor, ...]:
            window = plan(index)
            contents, places = fetch(finish.records, table, window.numbers)
            rows = places, window.keys, window.real, *([window.numbers] if weighted else [])
            return contents, *(each[window.skip :] for each in rows)

        return tf.data.Dataset.range(windows.start, windows.stop).map(fetched, windows_ahead, deterministic=True)

    def cut(contents: tf.Tensor, *rows: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.zip(
            tf.data.Dataset.from_tensor_slices(rows), tf.data.Dataset.from_tensors(contents).repeat()
        )

    def finished(row: tuple[tf.Tensor, ...], contents: tf.Tensor) -> Any:
        places, keys, real = row[:3]
        return finish(tf.gather(contents, places), keys, real, remainder, **({NUMBER: row[3]} if weighted else {}))

    dataset = (
        tf.data.Dataset.range(1)
        .flat_map(lambda _: read(offsets_table(finish.records)))
        .flat_map(cut)
        .map(finished, batches_ahead, deterministic=True)
        .apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY if length is None else length))
        .prefetch(2)
    )
    options = tf.data.Options()
    # Set the policy, since a distribution strategy would otherwise look for files to divide among its workers.
    policy = tf.data.experimental.AutoShardPolicy
    options.experimental_distribute.auto_shard_policy = policy.OFF if sliced else policy.DATA
    return dataset.with_options(options)
