"""Each kind of feature that a manifest can describe, as it stands in a record and as NumPy."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.errors import ShardwrightError
from shardwright.format import tfrecord
from shardwright.format.example import parse_example
from shardwright.format.feature import Feature
from shardwright.images.payload import decode_payload, encode_png
from shardwright.labels.annotation import VOID

Features = Mapping[str, Feature]
Lists = Mapping[str, Sequence[Any]]  # an Example's features, as `parse_example` gives them

SHAPE = "{}/shape"  # the name of the int64 list that goes with an array
_LISTS = {"number": "float32", "boxes": "float32", "class_mask": "string", "object_masks": "string", "array": "string"}


def stored_types(features: Features) -> dict[str, str]:
    """Each list that a record has for these features, and whether it holds "int64", "float32" or "string"."""
    types = {}
    for name, feature in features.items():
        types[name] = _LISTS.get(feature.kind, "int64")
        if feature.kind == "array":
            types[SHAPE.format(name)] = "int64"
    return types


def encode_mask(mask: NDArray[np.uint8]) -> bytes:
    return encode_png(mask[..., None])


def _decode_mask(png: bytes) -> NDArray[np.uint8]:
    return decode_payload(png, "png", (0, 0, 1), "uint8")[..., 0]


def _relabelled(kind: str, value: NDArray[Any], old: Sequence[int], new: Sequence[int]) -> NDArray[Any]:
    if kind == "class_mask":
        if max(new, default=0) >= VOID:
            raise ShardwrightError(
                f"A mask holds the label ids 0 to {VOID - 1}, and a class would get {max(new)}. Merge classes with "
                "--class-map, or close the gaps in the ids with --renumber."
            )
        table = np.full(256, VOID, np.uint8)
        table[list(old)] = new
        return np.asarray(table[value])
    ids = dict(zip(old, new, strict=True))
    labels = np.array([ids[label] for label in value.tolist()], np.int64)
    return np.sort(labels) if kind == "label_set" else labels


def _lists(name: str, kind: str, value: Any) -> Iterator[tuple[str, Any]]:
    if kind == "array":
        yield name, [np.ascontiguousarray(value, value.dtype.newbyteorder("<")).tobytes()]
        yield SHAPE.format(name), value.shape
    else:
        yield (
            name,
            [encode_mask(value)]
            if kind == "class_mask"
            else value
            if kind == "object_masks"
            else np.ravel(value).tolist(),
        )


def _serialise(lists: Lists, features: Features) -> bytes:
    return b"".join(tfrecord.encode_list(name, kind, lists[name]) for name, kind in stored_types(features).items())


def encode(values: Mapping[str, Any], features: Features, labels: Sequence[int]) -> bytes:
    """A `Placed`'s values as they end an Example. `labels` has the label id of each of its classes."""
    lists: dict[str, Any] = {}
    for name, feature in features.items():
        value = values[name]
        if feature.holds_labels:
            value = _relabelled(feature.kind, value, range(len(labels)), labels)
        lists.update(_lists(name, feature.kind, value))
    return _serialise(lists, features)


def relabel(encoded: bytes, features: Features, old: Sequence[int], new: Sequence[int]) -> bytes:
    """What `encode` would have given with the label ids `new` in place of `old`."""
    lists = parse_example(tfrecord.example_of(encoded))
    labelled = {name: feature for name, feature in features.items() if feature.holds_labels}
    for name, value in decode(lists, labelled).items():
        lists.update(_lists(name, labelled[name].kind, _relabelled(labelled[name].kind, value, old, new)))
    return _serialise(lists, features)


def decode(lists: Lists, features: Features, size: Sequence[int] = (0, 0)) -> dict[str, Any]:
    """Boxes are N×4, masks H×W or N×H×W, and all arrays writable. `size` is the image's, for a stack of no masks."""
    values: dict[str, Any] = {}
    for name, feature in features.items():
        found = lists[name]
        if feature.kind == "number":
            values[name] = float(found[0])
        elif feature.kind == "boxes":
            values[name] = np.array(found, np.float32).reshape(-1, 4)
        elif feature.kind == "class_mask":
            values[name] = np.require(_decode_mask(found[0]), requirements=["C", "W"])
        elif feature.kind == "object_masks":
            values[name] = np.stack(list(map(_decode_mask, found))) if found else np.zeros((0, *size[:2]), np.uint8)
        elif feature.kind == "array":
            stored = np.frombuffer(found[0], np.dtype(feature.dtype).newbyteorder("<"))
            values[name] = stored.astype(feature.dtype).reshape(lists[SHAPE.format(name)])
        else:
            values[name] = np.array(found, np.int64)
    return values
