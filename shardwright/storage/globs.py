"""The files that a glob matches, in the same way on a disk and in a bucket."""

import fnmatch
import glob
import os
import re
from pathlib import Path

from shardwright import storage


def matching(pattern: str | os.PathLike[str]) -> list[storage.FileEntry]:
    """A real name is never taken as a glob, be it a file's or a local folder's."""
    path = storage.absolute(pattern)
    if entry := storage.stat(path):
        return [entry]
    if storage.is_remote(path):
        folder = re.split(r"[*?[]", path)[0].rpartition("/")[0]
        return [entry for entry in storage.walk(folder) if _fits(entry.path.split("/"), path.split("/"))]
    root = next((parent for parent in Path(path).parents if parent.is_dir()), Path(path))
    names = glob.glob(os.path.relpath(path, root), root_dir=root, recursive=True)
    return [entry for name in names if (entry := storage.stat(str(root / name)))]


def _fits(names: list[str], parts: list[str]) -> bool:
    """As `glob` matches a path: only `**` spans folders, and no wildcard matches a leading dot."""
    if not names or not parts:
        return not names and not parts
    visible = parts[0].startswith(".") or not names[0].startswith(".")
    if parts[0] == "**":
        return _fits(names, parts[1:]) or (visible and (_fits(names[1:], parts) or _fits(names[1:], parts[1:])))
    return visible and fnmatch.fnmatchcase(names[0], parts[0]) and _fits(names[1:], parts[1:])
