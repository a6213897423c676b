"""Whether a stored record's annotations are what the manifest says, for `verify` and `validate`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardwright.format.feature import Feature
from shardwright.images.reject import Unreadable
from shardwright.labels.annotation import VOID
from shardwright.labels.features import Features, Lists, decode, stored_types
from shardwright.labels.unlabelled import is_marked

_TYPES = {"int64": int, "float32": float, "string": bytes}
_ONE_VALUE = ("number", "class_mask", "array")
_OF_OBJECTS = ("boxes", "labels", "flags", "object_masks")


def amounts(lists: Lists, features: Features, classes: int, size: Sequence[int | None]) -> Counter[int]:
    """The objects, pixels or labels of each class. Raises ValueError, with words that follow "the record".

    `size` is the image's height and width, with None for what is not known.
    """
    for name, kind in stored_types(features).items():
        if name not in lists or any(type(value) is not _TYPES[kind] for value in lists[name]):
            raise ValueError(f"has no {kind} list {name!r}")
    counts, objects = Counter[int](), set()
    for name, feature in features.items():
        try:
            value = decode(lists, {name: feature})[name]
        except (ValueError, IndexError, OSError, SyntaxError, EOFError, Unreadable):  # no I/O is left here
            raise ValueError(f"has a value of {name!r} that cannot be decoded") from None
        if (feature.kind in _ONE_VALUE and len(lists[name]) != 1) or not _fits(value, feature, size):
            raise ValueError(f"has a value of {name!r} with the wrong size, order or range")
        if feature.kind in _OF_OBJECTS:
            objects.add(len(value))
        if feature.holds_labels and not is_marked({name: value}, {name: feature}):
            labels, times = np.unique(
                value[value != VOID] if feature.kind == "class_mask" else value, return_counts=True
            )
            if len(beyond := labels[(labels < 0) | (labels >= classes)]):
                raise ValueError(f"has the label {beyond[0]} in {name!r}, which names no class")
            counts.update(dict(zip(labels.tolist(), times.tolist(), strict=True)))
    if len(objects) > 1:
        raise ValueError("has lists of objects that differ in length")
    return counts


def _agrees(shape: Sequence[int], due: Sequence[int | None]) -> bool:
    return len(shape) == len(due) and all(side in (None, found) for found, side in zip(shape, due, strict=True))


def _fits(value: Any, feature: Feature, size: Sequence[int | None]) -> bool:
    match feature.kind:
        case "boxes":
            return bool(((value[:, :2] >= 0) & (value[:, :2] < value[:, 2:]) & (value[:, 2:] <= 1)).all())
        case "label_set":
            return bool((np.diff(value) > 0).all())
        case "flags":
            return bool(np.isin(value, (0, 1)).all())
        case "object_masks":
            return not len(value) or (_agrees(value.shape[1:], size) and value.max() <= 1)
        case "class_mask":
            return _agrees(value.shape, size)
        case "array":
            return _agrees(value.shape, feature.shape or ())
    return True
