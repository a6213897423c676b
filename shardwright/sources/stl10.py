"""STL-10's binary files."""

import posixpath
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.options.source import SourceOptions
from shardwright.sources import names
from shardwright.sources.blobs import Blob
from shardwright.sources.containers import Format, Found, checked_classes
from shardwright.sources.stacks import Stack, Stacks


def _labels(blob: Blob) -> NDArray[Any]:
    labels = np.frombuffer(blob.read(0, blob.length()), np.uint8)
    if len(wrong := labels[(labels < 1) | (labels > 10)]):
        raise blob.error(f"has the label {wrong[0]}, outside 1 to 10. It is damaged, or not STL-10.")
    return labels - 1


def _open(found: Found, options: SourceOptions) -> Stacks:
    stacks = []
    for stem, blob in {posixpath.basename(blob.path)[: -len("_X.bin")]: blob for blob in found.claimed}.items():
        pictures = found.partner(blob, "pictures", f"{stem}_X.bin", f"{stem}_x.bin")
        count = pictures.records(3 * 96 * 96)
        labels = None if stem == "unlabeled" else found.partner(blob, "labels", f"{stem}_y.bin", f"{stem}_Y.bin")
        if labels and labels.length() != count:
            raise pictures.error(f"holds {count:,} pictures, and {labels.name} {labels.length():,} labels.")
        stacks.append(
            Stack(
                blob=pictures,
                count=count,
                shape=(3, 96, 96),
                axes=(2, 1, 0),
                split=names.own_split(stem),
                labels=partial(_labels, labels) if labels else None,
            )
        )
    found.one_folder()
    meta = found.beside(found.claimed[0], "class_names.txt")
    return Stacks("stl10", stacks, checked_classes(meta, meta.lines()) if meta else None)


FORMAT = Format(r"\w+_[Xy]\.bin", _open)
