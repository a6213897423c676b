"""How a record with several labels or with boxes says that nobody has annotated it.

An empty list would say "nothing here". So its one label is -1, as with a single class. Its one box covers the image and
is to be ignored, so that an evaluation can leave it out. A number has NaN for this purpose, and a mask has void.
"""

from shardwright.format.feature import Features, kinds_of
from shardwright.labels.annotation import Size
from shardwright.labels.features import parse, serialise
from shardwright.labels.kind import NO_LABEL, Values


def needs_mark(features: Features) -> bool:
    return any(kind.lists_labels for kind in kinds_of(features))


def is_marked(values: Values, features: Features) -> bool:
    """`values` are a record's lists, or their arrays."""
    return any(list(values[kind.name]) == [NO_LABEL] for kind in kinds_of(features) if kind.lists_labels)


def marked(attachment: bytes, features: Features, size: Size) -> bytes:
    """The attachment with the mark in every feature whose kind has one. `size` is the stored image's."""
    lists = parse(attachment)
    for kind in kinds_of(features):
        if (mark := kind.mark(size)) is not None:
            lists[kind.name] = mark
    return serialise(lists, features)
