"""`number`: [batch] of float32."""

from shardwright.reader.tensorflow.batcher import Batcher

BATCHER = Batcher
