"""`load_weighted`: records drawn in proportion to weights that the training loop updates."""

import tensorflow as tf

from shardwright.dataset import Dataset
from shardwright.errors import ShardwrightError
from shardwright.format.version import Splits
from shardwright.reader import arguments
from shardwright.reader.permutation import HASH_RANGE, mix, root_key
from shardwright.reader.records import Records, open_version
from shardwright.reader.tensorflow.annotations import BoxFormat, PadTo
from shardwright.reader.tensorflow.batches import NUMBER, Augment, Finish, Window, assemble, grid, share_of
from shardwright.reader.tensorflow.decode import Fit, Scaling
from shardwright.reader.tensorflow.epochs import Path

_UNUSABLE = "weights must be finite and at least 0, and not all 0."


def load_weighted(
    dataset: Dataset | Path,
    weights: tf.Variable,
    split: Splits = "train",
    *,
    batch_size: int,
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
    """Batches of `(image, label, number)`, drawn with replacement and in proportion to `weights[number]`.

    Records are numbered from 0, as an unshuffled `load` yields them. After an update of `weights`, at most 12 more
    steps follow the old ones. There are no epochs: `steps` ends the run, and None never does. The other arguments are
    those of `load`.
    """
    batch_size = arguments.whole("batch_size", batch_size, 1, arguments.MAX_BATCH)
    seed, start_step = arguments.whole("seed", seed), arguments.whole("start_step", start_step, 0, arguments.MAX_STEP)
    stop = 2**40 if steps is None else arguments.whole("steps", steps, start_step, arguments.MAX_STEP)
    share = share_of(batch_size, context)
    records = Records.of(open_version(dataset, version, start_step, share), split)
    _check(weights, records.count)
    finish = Finish.checked(
        records, share, size, fit, augment, scale, channels_first, one_hot, as_dict, box_format, max_boxes, pad_to
    )
    if as_dict and NUMBER in records.features | finish.annotations.features:
        raise ShardwrightError(
            f"as_dict=True would hide the kept column or array {NUMBER!r}. Leave it out, or rename that."
        )

    def plan(index: tf.Tensor) -> Window:
        step, replica, row = grid(share, index, index + 1)
        slot = replica * share.batch_size + row
        # Two hashes make one draw, as 31 bits would be coarse for millions of records.
        coarse, fine = (mix(mix(root_key(seed, purpose), step), slot) for purpose in ("coarse", "fine"))
        draws = tf.cast(coarse * 2**21 + fine % 2**21, tf.float64) / (HASH_RANGE * 2**21)
        values = tf.cast(weights.read_value(), tf.float64)
        with tf.control_dependencies([tf.Assert(_usable(values), [_UNUSABLE])]):
            ends = tf.cumsum(values)
        chosen = tf.searchsorted(ends, tf.reshape(draws, [-1]) * ends[-1], side="right", out_type=tf.int64)
        keys = mix(mix(root_key(seed, "augment"), step), slot)
        return Window(tf.reshape(chosen, [-1, share.batch_size]), keys, step[:, 0] * 0 + share.batch_size, index * 0)

    length = None if steps is None else (stop - start_step) * share.local
    return assemble(range(start_step, stop), plan, finish, "drop", length, context is not None, weighted=True)


def _usable(values: tf.Tensor) -> tf.Tensor:
    total = tf.reduce_sum(values)
    return tf.reduce_all(values >= 0) & (total > 0) & tf.math.is_finite(total)


def _check(weights: object, count: int) -> None:
    example = f"tf.Variable(tf.ones({count}), trainable=False)"
    if not isinstance(weights, tf.Variable):
        raise ShardwrightError(f"weights is a {type(weights).__name__}, and must be a variable, such as {example}.")
    if weights.shape != [count]:
        raise ShardwrightError(f"weights has the shape {weights.shape}, and needs a value a record, as in {example}.")
    if tf.executing_eagerly() and not _usable(tf.cast(weights.read_value(), tf.float64)):
        raise ShardwrightError(_UNUSABLE)
