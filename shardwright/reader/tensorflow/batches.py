"""The tf.data graph that all readers share: windows of record numbers in, finished batches out."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import tensorflow as tf

from shardwright import augment as augmentation
from shardwright.errors import ShardwrightError
from shardwright.reader import arguments
from shardwright.reader.order import Share
from shardwright.reader.permutation import mix
from shardwright.reader.records import Records
from shardwright.reader.tensorflow import decode
from shardwright.reader.tensorflow.fetch import fetch, offsets_table
from shardwright.reader.tensorflow.view import View

Augment = str | augmentation.Step | Sequence[augmentation.Step] | None

# How much is prepared in parallel. It is fixed, since tf.data's autotuner would use up to half of the machine's memory.
_CORES = os.cpu_count() or 1
_BATCHES = min(_CORES, 16)
_WINDOWS = min(max(_CORES // 4, 2), 4)  # for small records, fetching is most of the work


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
    scale: decode.Scale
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
        scale: decode.Scale,
        channels_first: bool,
        one_hot: bool | int,
        as_dict: bool,
    ) -> Self:
        arguments.one_of("fit", fit, decode.Fit)
        arguments.one_of("scale", scale, decode.Scale)
        sides = None if size is None else arguments.height_and_width(size)
        steps, sides = augmentation._resolve(augment, sides, records.shape)
        if sides is None and None in records.shape[:2] and (share.batch_size > 1 or steps):
            raise ShardwrightError("The images vary in size, and a batch has one size. Give it, as in size=224.")
        if one_hot is True and not records.classes:
            raise ShardwrightError("one_hot=True: this data lists no classes. Give their number, as in one_hot=10.")
        depth = (
            records.classes if one_hot is True else arguments.whole("one_hot", one_hot or 0, 0, arguments.MAX_ONE_HOT)
        )
        if depth and depth < (records.classes or 0):
            raise ShardwrightError(f"one_hot={depth}: the labels need {records.classes} classes.")
        return cls(records, sides, fit, steps, scale, channels_first, depth or 0, as_dict)

    def __call__(self, contents: tf.Tensor, keys: tf.Tensor, real: tf.Tensor, remainder: str) -> Any:
        batch = decode.parse(self.records, contents, self.as_dict)
        view = View.of(decode.decode(self.records, batch["data"], self.size, self.fit))
        for place, step in enumerate(self.steps):
            view = step._apply(view, mix(keys, place))
        images = view.render(lambda images: decode.rescale(self.records, images, self.scale))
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
        return batch if self.as_dict else tuple(batch[name] for name in ("data", "label", "weight") if name in batch)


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
) -> tf.data.Dataset:
    """The batches of the windows: `length` of them, or no end. `sliced` says that they are one worker's already."""

    def read(table: tf.Tensor) -> tf.data.Dataset:
        def fetched(index: tf.Tensor) -> tuple[tf.Tensor, ...]:
            window = plan(index)
            contents, places = fetch(finish.records, table, window.numbers)
            return contents, places[window.skip :], window.keys[window.skip :], window.real[window.skip :]

        return tf.data.Dataset.range(windows.start, windows.stop).map(fetched, _WINDOWS, deterministic=True)

    def cut(contents: tf.Tensor, *rows: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.zip(
            tf.data.Dataset.from_tensor_slices(rows), tf.data.Dataset.from_tensors(contents).repeat()
        )

    def finished(row: tuple[tf.Tensor, ...], contents: tf.Tensor) -> Any:
        places, keys, real = row
        return finish(tf.gather(contents, places), keys, real, remainder)

    dataset = (
        tf.data.Dataset.range(1)
        .flat_map(lambda _: read(offsets_table(finish.records)))
        .flat_map(cut)
        .map(finished, _BATCHES, deterministic=True)
        .apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY if length is None else length))
        .prefetch(2)
    )
    options = tf.data.Options()
    # Set the policy, since a distribution strategy would otherwise look for files to divide among its workers.
    policy = tf.data.experimental.AutoShardPolicy
    options.experimental_distribute.auto_shard_policy = policy.OFF if sliced else policy.DATA
    return dataset.with_options(options)
