"""A bounded look at a source's folders. It never lists every class, since there may be very many."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import TypeVar

from shardwright.errors import ShardwrightError
from shardwright.sources.files import File, Tree, names

Item = TypeVar("Item")

_WIDTH = 6  # of the folders in one folder, how many the sample enters
_FOLDERS = 96  # in the whole sample
# Folders that are named for their part in the dataset, which a sample of a long list of classes must not miss.
_TELLING = re.compile(r"train|val|test|image|label|annot|mask|meta|truth|^gt", re.IGNORECASE)


class UnclearLayout(ShardwrightError):
    """The folders can be read in several ways, whichever table labels the images."""


def spread(items: Sequence[Item], most: int) -> list[Item]:
    """Some items, evenly spaced from the first to the last."""
    if len(items) <= most:
        return list(items)
    return [items[step * (len(items) - 1) // (most - 1)] for step in range(most)]


def slashed(folders: Iterable[str]) -> str:
    return names.some(f"{name.rstrip('/')}/" for name in folders)


def layout_flag(levels: Sequence[str]) -> str:
    return f"--layout {shlex.quote('/'.join(levels) if set(levels) - {'*'} else 'none')}"


class Survey:
    """Folders are written as "" for the top, and otherwise end with a slash."""

    def __init__(self, tree: Tree, hidden: Callable[[str], bool] = lambda path: False) -> None:
        self.tree, self._hidden = tree, hidden
        self._seen: dict[str, tuple[list[File], list[str]]] = {}

    def _children(self, folder: str) -> tuple[list[File], list[str]]:
        if folder not in self._seen:
            files, folders = self.tree.children(folder)
            self._seen[folder] = [file for file in files if not self.tree.is_array(file.path)], folders
        return self._seen[folder]

    def files(self, folder: str) -> list[File]:
        """Those directly in the folder that are neither clutter nor excluded."""
        return [f for f in self._children(folder)[0] if not (names.is_clutter(f.path) or self.tree.left_out(f.path))]

    def _images(self, files: Iterable[File]) -> Iterator[str]:
        for file in files:
            path = file.path
            if file.fate or names.is_clutter(path) or names.named_as_side_file(path) or self.tree.is_array(path):
                continue
            if self.tree.named_as_image(file.path) or not self.tree.describe([file])[0].fate:
                yield file.path

    def loose(self, folder: str) -> list[str]:
        """A few of the images directly in the folder, but for excluded ones."""
        images = (path for path in self._images(self._children(folder)[0]) if not self.tree.left_out(path))
        return list(islice(images, 5))

    def has_loose(self, folder: str) -> bool:
        """Whether images lie directly in the folder. Excluded ones count, so that excluding them moves no class."""
        return any(self._images(self._children(folder)[0]))

    def folders(self, folder: str) -> list[str]:
        return [
            name for name in self._children(folder)[1] if not (names.is_clutter(name) or self._hidden(folder + name))
        ]

    def wanted(self, folder: str) -> list[str]:
        """The folders in a folder that --exclude leaves in."""
        return [name for name in self.folders(folder) if not self.tree.left_out(folder + name)]

    def filled(self, folder: str, among: Iterable[str], most: int) -> list[str]:
        """The first few of some folders that hold an image at any depth."""
        found: list[str] = []
        for name in among:
            if any(self._images(self.tree.listing(f"{folder}{name}/"))):
                found.append(name)
                if len(found) == most:
                    break
        return found

    @cached_property
    def sample(self) -> dict[str, list[File]]:
        """Some folders from every level, each with all of its files that are neither clutter nor excluded."""
        pending = [""]
        for folder in pending:
            if folder.count("/") < 8:  # a link may lead back to a folder above it
                inner = self.wanted(folder)
                chosen = {*spread(list(filter(_TELLING.search, inner)), 2 * _WIDTH), *spread(inner, _WIDTH)}
                pending += [f"{folder}{name}/" for name in sorted(chosen)][: _FOLDERS - len(pending)]
        return {folder: self.files(folder) for folder in pending}

    @cached_property
    def sampled_images(self) -> dict[str, list[File]]:
        """The images of the sample, going by their names, in the folders that have any."""
        found = {at: [f for f in files if self.tree.named_as_image(f.path)] for at, files in self.sample.items()}
        return {folder: files for folder, files in found.items() if files}

    def exclude_flags(self, paths: Iterable[str]) -> str:
        """The flags that leave out these paths or globs."""
        return " ".join(f"--exclude {shlex.quote(self.key(path))}" for path in dict.fromkeys(paths))

    def key(self, path: str) -> str:
        return names.as_unicode(("" if path.startswith("*") else self.tree.key_prefix) + path.rstrip("/"))
