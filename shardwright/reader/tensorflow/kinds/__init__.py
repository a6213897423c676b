"""The TensorFlow side of each module in `labels.kinds`. Its `BATCHER` is a `reader.tensorflow.batcher.Batcher`."""
