"""The value of `--labels` and `--split-lists`: one file or several, each as FILE or SPLIT=FILE, or `none`."""

import os
import re
from collections.abc import Mapping

from shardwright import storage
from shardwright.format.splits import split_name

Labels = str | tuple[str, ...] | None

NONE = "none"  # the value by which an option of a reading says that the source has no such thing

_WITH_SPLIT = re.compile(r"\s*([A-Za-z0-9][\w-]*)\s*=\s*(.*)", re.DOTALL)


def entries(value: object) -> list[tuple[object, object]]:
    """The split, or None, and the table of each entry, whichever way the option is written."""
    if isinstance(value, Mapping):
        return list(value.items())
    return [(None, item) for item in (value if isinstance(value, list | tuple) else [value]) if item is not None]


def parse_labels(value: object, folder: str = "") -> Labels:
    """Entries with absolute paths, taken from `folder`. One entry is a string, and several are a tuple."""
    if {path for _, path in entries(value) if isinstance(path, str)} == {NONE}:
        return NONE
    parsed = []
    for split, path in entries(value):
        # A path may have an equals sign of its own, as in fold=1/labels.csv.
        match = _WITH_SPLIT.fullmatch(path) if split is None and isinstance(path, str) else None
        if match and not os.path.exists(os.path.join(folder, match[0])):
            split, path = match.groups()
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise ValueError("it should be a path, SPLIT=PATH, or a list of those")
        if folder and not storage.is_remote(str(path)):
            path = os.path.join(folder, os.path.expanduser(path))
        parsed.append(("" if split is None else f"{split_name(str(split))}=") + storage.absolute(path))
    distinct = tuple(dict.fromkeys(parsed))
    return distinct if len(distinct) > 1 else next(iter(distinct), None)


def label_tables(labels: Labels) -> list[tuple[str | None, str]]:
    """The split, or None, and the path of each parsed entry."""
    texts = [str(entry) for _, entry in entries(labels) if entry != NONE]
    return [(match[1], match[2]) if (match := _WITH_SPLIT.fullmatch(text)) else (None, text) for text in texts]
