"""`object_masks`: [batch, objects, height, width] of 0 and 1, padded with empty masks."""

import tensorflow as tf

from shardwright.reader.tensorflow.batcher import Batcher, Batching


class ObjectMasksBatcher(Batcher):
    padding = ""

    def finish(self, batching: Batching) -> tf.Tensor:
        return batching.masks(super().finish(batching), 0)


BATCHER = ObjectMasksBatcher
