"""The smallest container format: a .toy file holds 4×4 gray images, and then a label byte for each."""

from functools import partial

import numpy as np

from shardwright.sources.formats.containers.container import ContainerFormat
from shardwright.sources.formats.containers.stacks import Stack, StackSource


def _labels(blob, count):
    return np.frombuffer(blob.read(16 * count, count), np.uint8)


def _open(found, options):
    stacks = []
    for blob, split in zip(found.claimed, found.splits(), strict=True):
        count = blob.records(17)
        stacks.append(Stack(blob, count, (4, 4, 1), split=split, labels=partial(_labels, blob, count)))
    return StackSource(stacks)


FORMAT = ContainerFormat("toy", r".*\.toy", _open)
