"""`number`: [batch] of float32."""

from typing import Any

import tensorflow as tf

from shardwright.reader.tensorflow.batcher import Batcher, Batching


class NumberBatcher(Batcher):
    def specifications(self) -> dict[str, Any]:
        return {self.name: tf.io.FixedLenFeature([], tf.float32)}

    def finish(self, batching: Batching) -> tf.Tensor:
        return batching.parsed[self.name]


BATCHER = NumberBatcher
