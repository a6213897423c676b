"""`labels`: [batch, objects], padded with -1, or one-hot and padded with zeros."""

import tensorflow as tf

from shardwright.reader.tensorflow.batcher import Batcher, Batching


class LabelsBatcher(Batcher):
    def finish(self, batching: Batching) -> tf.Tensor:
        labels = super().finish(batching)
        return tf.one_hot(labels, self.form.one_hot) if self.form.one_hot else labels


BATCHER = LabelsBatcher
