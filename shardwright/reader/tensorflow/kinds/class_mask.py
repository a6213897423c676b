"""`class_mask`: an image of labels with one channel, or one-hot with zeros for void."""

import tensorflow as tf

from shardwright.labels.annotation import VOID
from shardwright.reader.tensorflow.batcher import Batcher, Batching


class ClassMaskBatcher(Batcher):
    @property
    def _channel_axis(self) -> int:
        return 1 if self.form.channels_first else 3

    def finish(self, batching: Batching) -> tf.Tensor:
        mask = tf.cast(batching.masks(batching.parsed[self.name][:, None], VOID)[:, 0], tf.int32)
        if self.form.one_hot:
            return tf.one_hot(tf.where(mask == VOID, -1, mask), self.form.one_hot, axis=self._channel_axis)
        return tf.expand_dims(mask, self._channel_axis)

    def weights(self, values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        plane = tf.gather(values, 0, axis=self._channel_axis)
        return tf.ones_like(plane, tf.float32) * weights[:, None, None]


BATCHER = ClassMaskBatcher
