"""STL-10's binary files."""

import posixpath
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.options.source import SourceOptions
from shardwright.sources.files import Blob
from shardwright.sources.formats.containers.container import ContainerFiles, ContainerFormat, checked_classes
from shardwright.sources.formats.containers.stacks import Stack, StackSource
from shardwright.sources.matching import split_names


def _labels(blob: Blob) -> NDArray[Any]:
    labels = np.frombuffer(blob.read(0, blob.length()), np.uint8)
    if len(wrong := labels[(labels < 1) | (labels > 10)]):
        raise blob.error(f"has the label {wrong[0]}, outside 1 to 10. It is damaged, or not STL-10.")
    return labels - 1


def _open(found: ContainerFiles, options: SourceOptions) -> StackSource:
    stacks = []
    for stem, blob in {posixpath.basename(blob.path)[: -len("_X.bin")]: blob for blob in found.claimed}.items():
        images = found.partner(blob, "images", f"{stem}_X.bin", f"{stem}_x.bin")
        count = images.records(3 * 96 * 96)
        labels = None if stem == "unlabeled" else found.partner(blob, "labels", f"{stem}_y.bin", f"{stem}_Y.bin")
        if labels and labels.length() != count:
            raise images.error(f"holds {count:,} images, and {labels.name} {labels.length():,} labels.")
        split, load = split_names.own(stem), partial(_labels, labels) if labels else None
        stacks.append(
            Stack(
                blob=images, count=count, shape=(3, 96, 96), axes=(2, 1, 0), split=split, labels=load, label_file=labels
            )
        )
    found.one_folder()
    meta = found.beside(found.claimed[0], "class_names.txt")
    return StackSource(stacks, checked_classes(meta, meta.lines()) if meta else None)


FORMAT = ContainerFormat("stl10", r"\w+_[Xy]\.bin", _open)
