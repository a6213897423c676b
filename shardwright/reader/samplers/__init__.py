"""Which records make each batch of a run: by epochs, balanced among classes, or by weight.

A sampler is arithmetic on record numbers, and belongs to no framework. `reader/tensorflow/pipeline.py` runs it in a
tf.data graph and `reader/batch_sampler.py` runs it in NumPy, so both give the same batches.
"""

from shardwright.reader.samplers.balanced import BalancedSampler
from shardwright.reader.samplers.epochs import Epochs, EpochSampler
from shardwright.reader.samplers.sampler import Remainder, Sampler
from shardwright.reader.samplers.weighted import WeightedSampler

__all__ = ["BalancedSampler", "EpochSampler", "Epochs", "Remainder", "Sampler", "WeightedSampler"]
