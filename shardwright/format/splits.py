"""The names of splits."""

import re

TRAIN = "train"

# Every spelling that is recognised as a split in a folder or file name, and its one name.
KNOWN_SPLITS = {
    "train": TRAIN,
    "training": TRAIN,
    "validation": "validation",
    "val": "validation",
    "valid": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
    "t10k": "test",
}
_RESERVED = ("index", "offsets")  # folders that stand beside the splits in a version


def split_name(name: str) -> str:
    """The normalised name. Raises ValueError for one that could not name a folder on every store."""
    name = name.strip().lower()
    if name in _RESERVED or not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise ValueError(
            f"{name!r} cannot name a split: use up to 64 letters, digits, - and _, and neither 'index' nor 'offsets'"
        )
    return KNOWN_SPLITS.get(name, name)
