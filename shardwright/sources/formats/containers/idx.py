"""IDX: MNIST, Fashion-MNIST, KMNIST, EMNIST and QMNIST."""

import glob
import math
import re
import struct
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.errors import dimensions
from shardwright.format.splits import KNOWN_SPLITS
from shardwright.options.source import SourceOptions
from shardwright.sources.files import Blob, names
from shardwright.sources.formats.containers.container import ContainerFiles, ContainerFormat, checked_classes
from shardwright.sources.formats.containers.stacks import Stack, StackSource
from shardwright.sources.matching import split_names

_NAME = re.compile(r"(.*?)(images|labels)[-.]idx\d[-.]\w+(\.gz|\.xz|\.bz2)?", re.IGNORECASE)
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def _header(blob: Blob) -> tuple[str, tuple[int, ...], int]:
    """The dtype, the shape and where the values start."""
    head = blob.head(4)
    if len(head) < 4 or head[:2] != b"\0\0" or head[2] not in _TYPES or not 1 <= head[3] <= 4:
        raise blob.mislabelled("an IDX file")
    dtype, start = _TYPES[head[2]], 4 + 4 * head[3]
    shape = struct.unpack(f">{head[3]}I", blob.read(4, start - 4))
    blob.expect(start + math.prod(shape) * np.dtype(dtype).itemsize)
    return dtype, shape, start


def _labels(blob: Blob, first: int) -> NDArray[Any]:
    dtype, shape, start = _header(blob)
    values = np.frombuffer(blob.read(start, math.prod(shape) * np.dtype(dtype).itemsize), dtype)
    labels = values[:: math.prod(shape[1:])].astype(np.int64)  # QMNIST has eight numbers an image, the class first
    if first and labels.min(initial=first) < first:
        raise blob.error(f"has the label {labels.min()}, and this set's labels start at {first}.")
    return labels - first


def _partner(found: ContainerFiles, blob: Blob, stem: str, role: str) -> Blob:
    kinds = ("1-ubyte", "2-int", "1-int", "1-byte") if role == "labels" else ("3-ubyte", "4-ubyte")
    endings = [f"{mark}idx{kind}{zipped}" for kind in kinds for mark in "-." for zipped in ("", ".gz", ".xz", ".bz2")]
    return found.partner(blob, role, *(stem.rpartition("/")[2] + role + ending for ending in endings))


def _characters(mapping: Blob, first: int) -> list[str]:
    """EMNIST's class names, from lines of a label and a character code."""
    try:
        codes = {int(label): chr(int(code)) for label, code, *_ in map(str.split, mapping.lines())}
        return checked_classes(mapping, [names.as_unicode(codes[first + label]) for label in range(len(codes))])
    except (ValueError, KeyError, OverflowError):
        raise mapping.damaged("each line should hold a label and a character code") from None


def _open(found: ContainerFiles, options: SourceOptions) -> StackSource:
    pairs: dict[str, dict[str, Blob]] = {}
    for blob in sorted(found.claimed, key=lambda blob: len(blob.path)):  # a plain copy wins over a compressed one
        if not (match := _NAME.fullmatch(blob.path)):
            raise blob.error("is not named like train-images-idx3-ubyte, so its partner cannot be found. Rename it.")
        # Unpacking can leave a file in a folder of its own name, beside another copy.
        stem = re.sub(r"[^/]*idx\d[^/]*/", "", match[1])
        pairs.setdefault(stem, {}).setdefault(match[2].lower(), blob)
    split_words = "|".join([*sorted(KNOWN_SPLITS, key=len, reverse=True), "xnist"])
    sets = [re.sub(rf"(?<![a-z])({split_words})(?![a-z])[-_./]?", "", stem, flags=re.IGNORECASE) for stem in pairs]
    sets = [name for name, stem in zip(sets, pairs, strict=True) if "xnist" not in stem] or [""]
    found.one_set({name.strip("-_.") or "(no prefix)": f"{glob.escape(name)}*" if name else "./[tv]*" for name in sets})
    emnist = re.search(r"emnist-\w+", sets[0])
    first = 1 if emnist and emnist[0] == "emnist-letters" else 0
    stacks = []
    for (stem, pair), split in zip(
        pairs.items(), split_names.of_files([f"{stem}.idx" for stem in pairs], shards=True), strict=True
    ):
        images = (pair.get("images") or _partner(found, pair["labels"], stem, "images")).unpacked()
        labels = (pair.get("labels") or _partner(found, images, stem, "labels")).unpacked()
        dtype, shape, start = _header(images)
        label_type, label_shape, _ = _header(labels)
        if len(shape) < 3:
            raise images.error(f"holds an array of shape {dimensions(shape)}, not images. Were the two files swapped?")
        if label_shape[1:] not in ((), (1,), (8,)) or "f" in label_type:
            raise labels.error(f"holds {np.dtype(label_type).name} of shape {dimensions(label_shape)}, not labels.")
        if label_shape[0] != shape[0]:
            raise images.error(f"holds {shape[0]:,} images, and {labels.name} {label_shape[0]:,} labels.")
        size, axes = (*shape[1:], 1)[:3], (1, 0, 2) if emnist else (0, 1, 2)  # EMNIST's images are transposed
        load = partial(_labels, labels, first)
        stacks.append(
            Stack(images, shape[0], size, axes, dtype=dtype, start=start, split=split, labels=load, label_file=labels)
        )
    classes = [chr(code) for code in range(ord("A"), ord("Z") + 1)] if first else None
    if emnist and (mapping := found.beside(stacks[0].blob, f"{emnist[0]}-mapping.txt")):
        classes = _characters(mapping, first)
    return StackSource(stacks, classes)


FORMAT = ContainerFormat("idx", _NAME.pattern, _open)
