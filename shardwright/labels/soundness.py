"""Whether a stored record's annotations are what the manifest says, for `verify` and `validate`."""

from collections import Counter

import numpy as np

from shardwright.format.feature import Features, kinds_of
from shardwright.images.reject import Unreadable
from shardwright.labels.features import stored_types
from shardwright.labels.kind import Lists, Shape

_TYPES = {"int64": int, "float32": float, "string": bytes}


def amounts(lists: Lists, features: Features, classes: int, size: Shape) -> Counter[int]:
    """The objects, pixels or labels of each class. Raises ValueError, with words that follow "the record".

    `size` is the image's height and width, with None for what is not known.
    """
    for name, stored in stored_types(features).items():
        if name not in lists or any(type(value) is not _TYPES[stored] for value in lists[name]):
            raise ValueError(f"has no {stored} list {name!r}")
    counts = Counter[int]()
    numbers_of_objects = set()
    for kind in kinds_of(features):
        try:
            value = kind.decode(lists, (0, 0))
        except (ValueError, IndexError, OSError, SyntaxError, EOFError, Unreadable):  # decoding does no I/O
            raise ValueError(f"has a value of {kind.name!r} that cannot be decoded") from None
        if (kind.single and len(lists[kind.name]) != 1) or not kind.is_sound(value, size):
            raise ValueError(f"has a value of {kind.name!r} with the wrong size, order or range")
        if kind.of_objects:
            numbers_of_objects.add(len(value))
        if kind.holds_labels:
            labels, times = np.unique(kind.labels(value), return_counts=True)
            if len(beyond := labels[(labels < 0) | (labels >= classes)]):
                raise ValueError(f"has the label {beyond[0]} in {kind.name!r}, which names no class")
            counts.update(dict(zip(labels.tolist(), times.tolist(), strict=True)))
    if len(numbers_of_objects) > 1:
        raise ValueError("has lists of objects that differ in length")
    return counts
