"""Planar bin: <split>_meta.bin has the sizes and labels, and <split>.bin the pixels, the image varying fastest."""

import posixpath
import re
import struct
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.options.source import SourceOptions
from shardwright.sources.files import Blob
from shardwright.sources.formats.containers.container import ContainerFiles, ContainerFormat
from shardwright.sources.formats.containers.stacks import Interleaved, StackSource
from shardwright.sources.matching import split_names

_HEADER = struct.Struct("<5I")


def _labels(meta: Blob, count: int, classes: int) -> NDArray[Any]:
    labels = np.frombuffer(meta.read(_HEADER.size, 4 * count), "<u4").astype(np.int64)
    if count and labels.max() >= classes:
        raise meta.damaged(f"it has the label {labels.max()}, and says that there are {classes} classes")
    return labels


def _open(found: ContainerFiles, options: SourceOptions) -> StackSource:
    found.one_folder()
    stacks = []
    stems = {re.sub(r"(_meta)?\.bin$", "", posixpath.basename(blob.path)): blob for blob in found.claimed}
    for stem, blob in stems.items():
        meta = found.partner(blob, "sizes and labels", f"{stem}_meta.bin")
        images = found.partner(blob, "images", f"{stem}.bin")
        classes, count, width, height, channels = _HEADER.unpack(meta.read(0, _HEADER.size))
        meta.expect(_HEADER.size + 4 * count)
        shape, split, labels = (channels, width, height), split_names.own(stem), partial(_labels, meta, count, classes)
        stack = Interleaved(
            blob=images, count=count, shape=shape, axes=(2, 1, 0), split=split, labels=labels, label_file=meta
        )
        images.expect(count * stack.image_bytes)
        stacks.append(stack)
    return StackSource(stacks)


FORMAT = ContainerFormat("planar", r"(\w+_meta|train|test)\.bin", _open)
