"""What a store says about one file."""

from typing import NamedTuple


class FileEntry(NamedTuple):
    path: str
    size: int
    modified: float  # seconds since the epoch
    stamp: str  # differs whenever the content may differ
