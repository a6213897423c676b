"""Shards back into tf.data: one global order, of which each worker reads its slice."""
