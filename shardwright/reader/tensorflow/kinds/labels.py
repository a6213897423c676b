"""`labels`: [batch, objects], padded with -1, or one-hot and padded with zeros."""

from typing import Any

import tensorflow as tf

from shardwright.reader.tensorflow.batcher import Batcher, Batching, listed


class LabelsBatcher(Batcher):
    def specifications(self) -> dict[str, Any]:
        return {self.name: listed(tf.int64, -1)}

    def finish(self, batching: Batching) -> tf.Tensor:
        labels = batching.of_kept_objects(batching.parsed[self.name], -1)
        return tf.one_hot(labels, self.form.one_hot) if self.form.one_hot else labels


BATCHER = LabelsBatcher
