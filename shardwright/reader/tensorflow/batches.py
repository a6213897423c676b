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
from shardwright.reader.tensorflow import arrays, decode, regions
from shardwright.reader.tensorflow.annotations import Annotations, BoxFormat, PadTo
from shardwright.reader.tensorflow.fetch import fetch, offsets_table
from shardwright.reader.tensorflow.trail import Trail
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
_LENGTH = "length"  # of a sample that is a vector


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
    annotations: Annotations
    as_dict: bool

    @classmethod
    def checked(
        cls,
        records: Records,
        share: Share,
        size: int | tuple[int, int] | None,
        fit: decode.Fit | None,
        augment: Augment,
        scale: decode.Scaling,
        channels_first: bool,
        one_hot: bool | int,
        as_dict: bool,
        box_format: BoxFormat,
        max_boxes: int | None,
        pad_to: PadTo,
        trains: bool = True,
    ) -> Self:
        """`trains` says that the records are drawn at random, as no evaluation needs them."""
        scaled = decode.checked_scale(records, scale, trains)
        annotations = Annotations.checked(records, one_hot, box_format, max_boxes, pad_to, channels_first, as_dict)
        if _has_vectors(records):
            _check_vectors(
                records, annotations, as_dict, size=size, fit=fit, augment=augment, channels_first=channels_first
            )
            return cls(records, None, "crop", [], scaled, False, annotations, as_dict)
        fit = fit if fit is not None else "pad" if annotations.is_spatial else "crop"
        arguments.one_of("fit", fit, decode.Fit)
        sides = None if size is None else arguments.height_and_width(size)
        steps, sides = augmentation._resolve(augment, sides, records.shape)
        if sides is None and None in records.shape[:2] and (share.batch_size > 1 or steps) and not _crops(steps):
            raise ShardwrightError(
                "The images vary in size, and a batch has one size. To train on crops of the whole image, give "
                "augment='imagenet' with size=224, or start augment= with a crop. size=224 alone takes their middle."
            )
        return cls(records, sides, fit, steps, scaled, channels_first, annotations, as_dict)

    def __call__(self, contents: tf.Tensor, keys: tf.Tensor, real: tf.Tensor, remainder: str, **more: tf.Tensor) -> Any:
        batch = decode.parse(self.records, contents, self.as_dict, self.annotations.specifications()) | more
        if vectors := _has_vectors(self.records):
            stored = tf.as_dtype(self.records.dtype), self.annotations.largest["data"]
            (images, batch[_LENGTH]), trail = arrays.vectors(batch["data"], *stored, self.scale), None
        else:
            images, trail = self._images(contents, batch["data"], keys)
        batch |= self.annotations.finish(batch, trail, images)
        batch["data"] = tf.transpose(images, [0, 3, 1, 2]) if self.channels_first else images
        if remainder == "keep":
            batch = {name: values[:real] for name, values in batch.items()}
        elif remainder == "pad":
            counted = tf.sequence_mask(real, contents.shape[0])
            batch["weight"] = tf.cast(counted, tf.float32)
            if self.as_dict:
                batch["key"] = tf.where(counted, batch["key"], "")
        if self.as_dict:
            return batch
        inputs = {name: batch[name] for name in ("data", _LENGTH)} if vectors else batch["data"]
        return inputs, *self.annotations.beside_image(batch), *(batch[name] for name in more)

    def _images(self, contents: tf.Tensor, data: tf.Tensor, keys: tf.Tensor) -> tuple[tf.Tensor, Trail | None]:
        """Decoded, augmented and scaled, and for boxes or masks the way that they went."""
        height, width, _ = self.records.shape
        size = None if self.size == (height, width) else self.size
        small = height is not None and width is not None and height * width < _SMALL_PIXELS
        if self.records.encoding == "raw" or small or not (size or _crops(self.steps)):
            images = decode.decode(self.records, data, self.size, self.fit)
            return self._augmented(View.of(images, self._fitting(data, size)), keys, 0)
        files = regions.Files.of(self.records, data)
        view, bounds = files.view(size, self.fit, Trail(files.sides[:, ::-1]) if self.annotations.is_spatial else None)
        done = 0
        for step in [] if size and self.fit == "pad" else _upright(self.steps):  # a crop might hold only padding
            if isinstance(step, augmentation.ResizedCrop) and not view.exact:  # a second resizing has its own filter
                break
            before, view = view, step._apply(view, mix(keys, done))
            if tf.is_tensor(before.height) and isinstance(step, augmentation.RandomCrop | augmentation.CenterCrop):
                with tf.control_dependencies([_large_enough(step, view, files, contents)]):
                    bounds = tf.identity(bounds)
            done += 1
        render = partial(regions.render, files, view, bounds, bool(size))
        if done == len(self.steps):
            return render(self._scaled), view.trail
        return self._augmented(View.of(render(tf.identity), view.trail), keys, done)

    def _fitting(self, data: tf.Tensor, size: decode.Size | None) -> Trail | None:
        """The trail of images that are decoded whole."""
        if not self.annotations.is_spatial:
            return None
        files = regions.Files.of(self.records, data)
        return files.view(size, self.fit, Trail(files.sides[:, ::-1]))[0].trail

    def _augmented(self, view: View, keys: tf.Tensor, done: int) -> tuple[tf.Tensor, Trail | None]:
        """After the steps beyond the first `done`, and scaled."""
        for place, step in enumerate(self.steps[done:], done):
            view = step._apply(view, mix(keys, place))
        return view.render(self._scaled), view.trail

    def _scaled(self, images: tf.Tensor) -> tf.Tensor:
        return decode.rescale(images, self.scale)


def _has_vectors(records: Records) -> bool:
    return records.version is not None and records.version.manifest.vectors


def _check_vectors(records: Records, annotations: Annotations, as_dict: bool, **of_images: Any) -> None:
    for name, value in of_images.items():
        if value is not None and value is not False:
            raise ShardwrightError(f"{name}={value!r} is for images, and these samples are vectors. Leave it out.")
    if as_dict and _LENGTH in records.features | annotations.features:
        raise ShardwrightError(
            f"as_dict=True would hide the kept column or array {_LENGTH!r}. Leave it out, or rename that."
        )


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
