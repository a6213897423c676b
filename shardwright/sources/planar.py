"""Planar bin: <split>_meta.bin has the sizes and labels, and <split>.bin the pixels, the picture varying fastest."""

import posixpath
import re
import struct
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.options.source import SourceOptions
from shardwright.sources import names
from shardwright.sources.blobs import Blob
from shardwright.sources.containers import Format, Found
from shardwright.sources.stacks import Interleaved, Stacks

_HEADER = struct.Struct("<5I")


def _labels(meta: Blob, count: int, classes: int) -> NDArray[Any]:
    labels = np.frombuffer(meta.read(_HEADER.size, 4 * count), "<u4").astype(np.int64)
    if count and labels.max() >= classes:
        raise meta.damaged(f"it has the label {labels.max()}, and says that there are {classes} classes")
    return labels


def _open(found: Found, options: SourceOptions) -> Stacks:
    found.one_folder()
    stacks = []
    stems = {re.sub(r"(_meta)?\.bin$", "", posixpath.basename(blob.path)): blob for blob in found.claimed}
    for stem, blob in stems.items():
        meta = found.partner(blob, "sizes and labels", f"{stem}_meta.bin")
        pictures = found.partner(blob, "pictures", f"{stem}.bin")
        classes, count, width, height, channels = _HEADER.unpack(meta.read(0, _HEADER.size))
        meta.expect(_HEADER.size + 4 * count)
        stack = Interleaved(
            blob=pictures,
            count=count,
            shape=(channels, width, height),
            axes=(2, 1, 0),
            split=names.own_split(stem),
            labels=partial(_labels, meta, count, classes),
        )
        pictures.expect(stack.end)
        stacks.append(stack)
    return Stacks("planar", stacks)


FORMAT = Format(r"(\w+_meta|train|test)\.bin", _open)
