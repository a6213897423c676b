"""`ends`, a toy kind: [batch, objects, 2, 2] in pixels, padded with -1. A mirror swaps the left end and the right."""

import tensorflow as tf

from shardwright.reader.tensorflow.batcher import Batcher


class EndsBatcher(Batcher):
    item_shape = (2, 2)

    def finish(self, batching):
        shares, trail = batching.parsed[self.name], batching.trail
        points = tf.cast(shares[..., ::-1], tf.float64) * trail.stored[:, None, None]  # as x and y
        for move in trail.moves:
            forward = tf.linalg.inv(move.matrices)[:, None, None]
            points = tf.linalg.matvec(forward[..., :2, :2], points) + forward[..., :2, 2]
            points = tf.where(tf.linalg.det(forward)[..., None] < 0, points[:, :, ::-1], points)
        return batching.of_kept_objects(tf.where(shares < 0, -1.0, tf.cast(points[..., ::-1], tf.float32)), -1.0)


BATCHER = EndsBatcher
