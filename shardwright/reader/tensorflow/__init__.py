"""The tf.data side of the reader. The samplers, and records by number or by key, need no TensorFlow."""
