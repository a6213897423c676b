"""Finding the file that a table's cell means."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property

from shardwright.sources.files import names


def _spellings(path: str) -> Iterator[str]:
    """The path and each of its tails, with and without the ending."""
    path = unicodedata.normalize("NFC", path)
    stem = path if names.named_as_side_file(path) else posixpath.splitext(path)[0]
    for start in (0, *(slash.end() for slash in re.finditer("/", path))):
        yield from {path[start:], stem[start:]}


def _index(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    index: dict[str, list[str]] = {}
    for spelling, path in pairs:
        index.setdefault(spelling, []).append(path)
    return index


class FileIds:
    def __init__(self, paths: Iterable[str], root: str, table_folder: str) -> None:
        self.paths = {path for path in paths if not names.is_clutter(path)}
        self.root, self.table_folder = posixpath.normpath(root), table_folder
        self._exact = _index((spelling, path) for path in self.paths for spelling in _spellings(path))

    @cached_property
    def _loose(self) -> dict[str, list[str]]:
        """The paths without case or leading zeros, which some file systems ignore and spreadsheets drop."""
        folded = ((spelling.casefold(), path) for path in self.paths for spelling in _spellings(path))
        return _index((form, path) for s, path in folded for form in {s, re.sub(r"^0+(?=\d+$)", "", s)})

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
        if path in self.paths and not loosely:
            return [path]
        # The table may start its paths above the source: images/1.jpg, with images/ as SOURCE.
        tails = (path[m.end() :] for m in re.finditer("/", path) if self.root.endswith(f"/{path[: m.start()]}"))
        for spelling in (path, *tails):
            found = self._loose.get(spelling.casefold().removesuffix(".0")) if loosely else self._exact.get(spelling)
            if found:
                whole = [file for file in found if unicodedata.normalize("NFC", file) == spelling]
                return sorted(whole or [file for file in found if names.named_as_image(file)] or found)
        return []

    def matches(self, cell: str) -> list[str]:
        return self.find(cell) or self.find(cell, loosely=True)

    def is_file(self, cell: str) -> bool:
        return bool(cell and self.matches(cell))
