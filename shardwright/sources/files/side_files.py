"""The files that hold one image's annotation. The scan only describes them, so an unchanged one stays shut."""

import json
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shardwright import storage
from shardwright.format import rows
from shardwright.sources import ages
from shardwright.sources.base import Unread
from shardwright.sources.files import File, Tree
from shardwright.sources.limits import CLOCK_TICK

_HELD_BYTES = 2**28  # of files, at a time. An archive that cannot seek is read once for each such batch


class SideFile(NamedTuple):
    """As JSON its `description` is a list, from which `SideFile(*found)` makes it again."""

    path: str
    size: int
    stamp: str | None
    holder: str | None
    at: int | None
    unsure: str | None  # unlike any other, if the file may change again under the same stamp
    age: float | None = None  # in seconds, when it was described

    @property
    def description(self) -> tuple[object, ...]:
        """Without its age, which differs in every run."""
        return self.path, self.size, self.stamp, self.holder, self.at, self.unsure


def as_json(descriptions: object) -> bytes:
    return json.dumps(descriptions, separators=(",", ":")).encode()


def describe(tree: Tree, files: Sequence[File]) -> list[SideFile | None]:
    """Listed files with their stamps. None for one that is gone or a broken link."""
    found: list[SideFile | None] = []
    for file in files:
        if file.stamp is None and (blob := tree.blob(file)):
            file = file._replace(size=blob.entry.size, modified=blob.entry.modified, stamp=blob.entry.stamp)
        # An empty file cannot change without its size, and so its stamp, changing too.
        unsure = uuid.uuid4().hex if file.size and 0 <= time.time() - (file.modified or 0) < CLOCK_TICK else None
        holder, age = tree.holder(file.path), ages.since(file.modified)
        described = SideFile(file.path, file.size or 0, file.stamp, holder, file.at, unsure, age)
        found.append(described if file.stamp else None)
    return found


def age(tree: Tree, listed: File, described: SideFile | None) -> float | None:
    """Of a listed file, from what `describe` made of it."""
    if described:
        return described.age
    return None if os.path.lexists(storage.join(tree.path, listed.path)) else ages.CHANGING


def read(tree: Tree, files: Sequence[SideFile]) -> Iterator[bytes | Unread]:
    """The content of each in turn. The caller has checked their sizes."""
    start = held = 0
    for end, file in enumerate(files, 1):
        held += file.size
        if held >= _HELD_BYTES or end == len(files):
            yield from _read_batch(tree, files[start:end])
            start, held = end, 0


def _read_batch(tree: Tree, files: Sequence[SideFile]) -> Iterator[bytes | Unread]:
    ordered = sorted({file.path: file for file in files}.values(), key=lambda f: (f.holder or "", f.at or 0, f.path))
    paths, sizes, stamps, holders, offsets, *_ = zip(*ordered, strict=True)
    keys = [tree.key_prefix + path for path in paths]
    references = rows.make(rows.REFERENCE, key=keys, size=sizes, stamp=stamps, file=holders, at=offsets)
    contents = dict(zip(paths, tree.read(references), strict=True))
    for file in files:
        content = contents[file.path]
        yield Unread(content.fate, f"{content.reason}: {file.path}") if isinstance(content, Unread) else bytes(content)
