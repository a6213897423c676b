"""How a record with several labels or with boxes says that nobody has annotated it.

An empty list would say "nothing here". So its one label is -1, as with a single class. Its one box covers the image and
is to be ignored, so that an evaluation can leave it out. A number has NaN for this purpose, and a mask has void.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shardwright.format import tfrecord
from shardwright.format.example import parse_example
from shardwright.labels.annotation import Size
from shardwright.labels.features import Features, encode_mask, stored_types

NO_LABEL = -1
_LISTS_OF_LABELS = ("label_set", "labels")
_MARKS: dict[str, list[Any]] = {
    "label_set": [NO_LABEL],
    "labels": [NO_LABEL],
    "boxes": [0.0, 0.0, 1.0, 1.0],
    "flags": [1],
}


def needs_mark(features: Features) -> bool:
    return any(feature.kind in _LISTS_OF_LABELS for feature in features.values())


def is_marked(values: Mapping[str, Any], features: Features) -> bool:
    """`values` are a record's lists, or their arrays."""
    return any(list(values[name]) == [NO_LABEL] for name, each in features.items() if each.kind in _LISTS_OF_LABELS)


def marked(encoded: bytes, features: Features, size: Size) -> bytes:
    """The encoded features with the mark in place of the task's own. Arrays stay. `size` is the stored image's."""
    lists = parse_example(tfrecord.example_of(encoded))
    for name, feature in features.items():
        if feature.kind == "object_masks":
            lists[name] = [encode_mask(np.ones(size, np.uint8))]
        elif feature.kind in _MARKS:
            lists[name] = _MARKS[feature.kind]
    return b"".join(tfrecord.encode_list(name, kind, lists[name]) for name, kind in stored_types(features).items())
