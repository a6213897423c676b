"""`label_set`: a multi-hot vector for each image."""

import math

import tensorflow as tf

from shardwright.labels.kind import NO_LABEL
from shardwright.reader.tensorflow.batcher import Batcher, Batching


class LabelSetBatcher(Batcher):
    padding = -2  # since -1 marks an unlabelled record

    def finish(self, batching: Batching) -> tf.Tensor:
        """NaN for an unlabelled record, since zeros would say that it has none of the classes."""
        labels = batching.parsed[self.name]
        at = tf.where(labels >= 0)
        hot = tf.stack([at[:, 0], tf.gather_nd(labels, at)], 1)
        shape = [labels.shape[0], self.form.one_hot or self.form.classes]
        vectors = tf.scatter_nd(hot, tf.ones_like(at[:, 0], tf.float32), shape)
        return tf.where(tf.reduce_any(labels == NO_LABEL, 1, keepdims=True), math.nan, vectors)


BATCHER = LabelSetBatcher
