"""`object_masks`: [batch, objects, height, width] of 0 and 1, padded with empty masks."""

from typing import Any

import tensorflow as tf

from shardwright.reader.tensorflow.batcher import Batcher, Batching, listed


class ObjectMasksBatcher(Batcher):
    def specifications(self) -> dict[str, Any]:
        return {self.name: listed(tf.string, "")}

    def finish(self, batching: Batching) -> tf.Tensor:
        return batching.masks(batching.of_kept_objects(batching.parsed[self.name], ""), 0)


BATCHER = ObjectMasksBatcher
