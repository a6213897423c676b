"""`flags`: [batch, objects], padded with -1."""

from typing import Any

import tensorflow as tf

from shardwright.reader.tensorflow.batcher import Batcher, Batching, listed


class FlagsBatcher(Batcher):
    ignores_objects = True

    def specifications(self) -> dict[str, Any]:
        return {self.name: listed(tf.int64, -1)}

    def finish(self, batching: Batching) -> tf.Tensor:
        return batching.of_kept_objects(batching.parsed[self.name], -1)


BATCHER = FlagsBatcher
