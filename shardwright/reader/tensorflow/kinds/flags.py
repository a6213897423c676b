"""`flags`: [batch, objects], padded with -1."""

from shardwright.reader.tensorflow.batcher import Batcher


class FlagsBatcher(Batcher):
    ignores_objects = True


BATCHER = FlagsBatcher
