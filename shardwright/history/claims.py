"""How a prune, and whatever makes a version current or pinned, stay out of each other's way on stores with no locks.

Each leaves a mark in the version's folder and only then looks for the other's, so at least one of them sees the other
and gives way. Marks are empty, so that a full disk can still be pruned.
"""

import contextlib
import re
import time
import uuid
from collections.abc import Iterator

from shardwright import storage
from shardwright.errors import BuildFailure

MARK = r"\.[0-9a-f]{32}\.(holding|pruning)"
LEASE = 600  # seconds after which a mark counts as a dead process's


def purpose(entry: storage.FileEntry) -> str | None:
    """What a live mark is for. None for any other file."""
    mark = re.fullmatch(MARK, storage.name(entry.path))
    return mark[1] if mark and time.time() - entry.modified < LEASE else None


@contextlib.contextmanager
def _claim(folder: str, mine: str, theirs: str) -> Iterator[bool]:
    path = storage.join(folder, f".{uuid.uuid4().hex}.{mine}")
    storage.write(path, b"", durable=False)
    try:
        yield theirs not in map(purpose, storage.children(folder)[0])
    finally:
        storage.delete([path])


def pruning(folder: str) -> contextlib.AbstractContextManager[bool]:
    """Gives whether the folder is free. If so, nothing can begin to hold it inside the block."""
    return _claim(folder, "pruning", "holding")


@contextlib.contextmanager
def holding(folder: str) -> Iterator[None]:
    """Inside the block no prune touches the folder. Check that its files exist, then release or pin it."""
    with _claim(folder, "holding", "pruning") as free:
        if not free:
            raise BuildFailure(f"A prune is removing {folder}, so nothing was changed. Run this again when it ends.")
        yield
