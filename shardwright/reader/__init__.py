"""Shards back into batches: one global order, of which each worker reads its slice."""
