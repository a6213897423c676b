"""The tf.data readers. The rest of reader/ imports no TensorFlow."""
