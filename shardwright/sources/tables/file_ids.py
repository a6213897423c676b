"""Finding the file that a table's cell means."""

import copy
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Self

from shardwright.sources.files import names


def _spellings(path: str) -> Iterator[str]:
    """The path and each of its tails, with and without the ending."""
    path = unicodedata.normalize("NFC", path)
    stem = path if names.named_as_side_file(path) else posixpath.splitext(path)[0]
    start = 0
    while True:
        yield from {path[start:], stem[start:]}
        if not (start := path.find("/", start) + 1):
            return


def _folded(spelling: str) -> str:
    return spelling.casefold().replace("\xa0", " ")


def _index(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    index: dict[str, list[str]] = {}
    for spelling, path in pairs:
        index.setdefault(spelling, []).append(path)
    return index


def _shared_end(one: list[str], other: list[str]) -> int:
    pairs = zip(reversed(one), reversed(other), strict=False)
    return next((n for n, (a, b) in enumerate(pairs) if n and a != b), min(len(one), len(other)))


class FileIds:
    def __init__(self, paths: Iterable[str], root: str) -> None:
        self.paths = {path for path in paths if not names.is_clutter(path)}
        self.root = self.table_folder = posixpath.normpath(root)
        self.home = ""  # the table's folder under the source, with its slash
        self._exact = _index((spelling, path) for path in self.paths for spelling in _spellings(path))
        self._loose, self._folders = cache(self._index_loosely), cache(self._list_folders)

    def seen_from(self, table_folder: str) -> Self:
        """The same files, for a table that lies in this folder."""
        ids = copy.copy(self)
        ids.table_folder = folder = posixpath.normpath(table_folder)
        ids.home = f"{folder[len(self.root) + 1 :]}/" if folder.startswith(f"{self.root}/") else ""
        return ids

    def _index_loosely(self) -> dict[str, list[str]]:
        """The spellings that change without case or leading zeros, which file systems ignore and spreadsheets drop."""
        index: dict[str, list[str]] = {}
        for spelling, paths in self._exact.items():
            folded = _folded(spelling)
            for form in {folded, (folded.lstrip("0") or "0") if folded.isdecimal() else folded} - {spelling}:
                index.setdefault(form, []).extend(paths)
        return index

    def _loosely(self, spelling: str) -> list[str]:
        form = _folded(spelling).removesuffix(".0")
        return [*self._exact.get(form, ()), *self._loose().get(form, ())]

    def _list_folders(self) -> set[str]:
        deepest = {path[: path.rfind("/") + 1] for path in self.paths}
        return {folder[: slash.start()] for folder in deepest for slash in re.finditer("/", folder)}

    def folder_names(self) -> set[str]:
        return {folder.rpartition("/")[2] for folder in self._folders()}

    def path_in(self, cell: str) -> str:
        """The cell as a path under the source, where it leads there."""
        path = posixpath.normpath(cell.replace("\\", "/"))
        if not names.leaves_source(path):
            return path
        for base in ("", self.root, self.table_folder):
            if (full := posixpath.normpath(posixpath.join(base, path))).startswith(f"{self.root}/"):
                return full[len(self.root) + 1 :]
        return cell if "://" in cell else path

    def find(self, cell: str, *, loosely: bool = False) -> list[str]:
        path = self.path_in(cell)
        if not loosely and (whole := [file for file in (self.home + path, path) if file in self.paths]):
            return whole[:1]
        # The table may start its paths above the source: images/1.jpg, with images/ as SOURCE.
        tails = (path[m.end() :] for m in re.finditer("/", path) if self.root.endswith(f"/{path[: m.start()]}"))
        for spelling in (*([self.home + path] if self.home else []), path, *tails):
            found = self._loosely(spelling) if loosely else self._exact.get(spelling)
            if found:
                whole = [file for file in found if unicodedata.normalize("NFC", file) == spelling]
                return sorted(whole or [file for file in found if names.named_as_image(file)] or found)
        return []

    def by_end(self, cell: str) -> tuple[int, list[str]]:
        """The files that share the longest end with a path from elsewhere, and how many names that end has."""
        path = posixpath.normpath(cell.replace("\\", "/"))
        if "/" not in path or not (names.named_as_image(path) or names.leaves_source(path)):
            return 0, []
        steps = path.split("/")
        tails = ("/".join(steps[start:]) for start in range(1, len(steps)))
        found = next((files for tail in tails if (files := self._exact.get(tail))), [])
        shared = 0
        fitting = []
        for file in [file for file in found if names.named_as_image(file)] or found:
            own = unicodedata.normalize("NFC", f"{self.root}/{file}").split("/")
            length = _shared_end(steps, own)
            # Where the paths part, oak/1.png is not ash/1.png if there is an oak/, and test/1.png is not train/1.png.
            theirs, ours = ("".join(side[-length - 1 : -length]) for side in (steps, own))
            other_folder = (
                length <= file.count("/") and "/".join([*file.split("/")[: -length - 1], theirs]) in self._folders()
            )
            if not (other_folder or len({names.split_in(theirs), names.split_in(ours)} - {None}) > 1):
                shared = max(shared, length)
                fitting.append(file)
        return shared, sorted(fitting)

    def matches(self, cell: str) -> list[str]:
        return self.find(cell) or self.find(cell, loosely=True)

    def is_file(self, cell: str) -> bool:
        return bool(cell and self.matches(cell))
