"""Folders too large to list at every question: as a launcher glimpses one, and as workers have listed it in pieces."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self

from shardwright import storage
from shardwright.sources.files.trees import File, Folder

CROWD = 1000  # names directly in one folder: a page of a bucket's listing
GLIMPSED_NAMES = 200_000  # after which a launcher takes only a page of each folder: about 20 s in a bucket


class Listed(NamedTuple):
    """Consecutive files of a listing."""

    order: tuple[Any, ...]
    files: list[File]
    targets: Sequence[str] = ()  # of the links that were followed from here
    tangled: bool = False  # a link was not followed, since its folder may have another name


class Piece(NamedTuple):
    """What is known of a `Listed` without its files."""

    listed: Listed
    load: Callable[[], list[File]] | None = None  # None without any file
    low: str = ""
    high: str = ""
    crowded: frozenset[str] = frozenset()  # folders

    @classmethod
    def of(cls, listed: Listed, store: Callable[[list[File]], Callable[[], list[File]]]) -> Self:
        if not (paths := [file.path for file in listed.files]):
            return cls(listed)
        entries, level = Counter[str](), set(paths)
        seen = set(level)
        while level:
            above = [path[: path.rfind("/", 0, -1) + 1] for path in level]
            entries.update(above)
            level = set(above) - seen - {""}
            seen |= level
        crowded = frozenset(folder for folder, count in entries.items() if count >= CROWD)
        return cls(listed._replace(files=[]), store(listed.files), min(paths), max(paths), crowded)


class _StandIn(Folder):
    def __reduce__(self) -> tuple[Any, ...]:
        """The workers that scan and read get the folder itself."""
        return Folder, (self.path,), {"context": self.context}


class GlimpsedFolder(_StandIn):
    """Its listing ends after `most` files, and of a bucket's folders with very many it shows only the first."""

    def __init__(self, path: str, excluded: Callable[[str], bool] | None, most: int) -> None:
        super().__init__(path, excluded)
        self._most, self._listed = most, 0

    def listing(self, folder: str = "") -> Iterator[File]:
        return islice(super().listing(folder), self._most)

    def children(self, folder: str) -> tuple[list[File], list[str]]:
        if not storage.is_remote(self.path):
            return super().children(folder)
        listing = super().listing(folder)
        files = list(islice(listing, CROWD))
        if 2 * len(_parted(files, folder)[0]) < CROWD:
            return super().children(folder)
        files += islice(listing, max(0, GLIMPSED_NAMES - self._listed - CROWD))
        self._listed += len(files)
        return _parted(files, folder)


class ListedFolder(_StandIn):
    """It answers as the folder would, and asks the store only where that takes a few requests."""

    def __init__(self, folder: Folder, pieces: Sequence[Piece]) -> None:
        self.path, self.context = folder.path, folder.context
        self.pieces = sorted((piece for piece in pieces if piece.load), key=lambda piece: piece.listed.order)
        self._crowded = {name for piece in pieces for name in piece.crowded}
        self._children: dict[str, tuple[list[File], list[str]]] = {}

    def _reaching(self, folder: str) -> Iterator[Piece]:
        return (piece for piece in self.pieces if piece.low[: len(folder)] <= folder <= piece.high)

    def listing(self, folder: str = "") -> Iterator[File]:
        if folder and not storage.is_remote(self.path):  # where a walk starts decides which links it follows
            return super().listing(folder)
        return (file for piece in self._reaching(folder) for file in _files(piece, folder))

    def children(self, folder: str) -> tuple[list[File], list[str]]:
        if folder not in self._crowded or not storage.is_remote(self.path):
            return super().children(folder)
        if folder not in self._children:
            self._children[folder] = _parted(self._telling(folder), folder)
        return self._children[folder]

    def _telling(self, folder: str) -> Iterator[File]:
        """The files below a folder, but only one of a piece that lies wholly in one inner folder."""
        for piece in self._reaching(folder):
            inner = piece.low[: piece.low.find("/", len(folder)) + 1]
            alike = inner and inner.startswith(folder) and piece.high.startswith(inner)
            yield from [File(piece.low)] if alike else _files(piece, folder)


def _files(piece: Piece, folder: str) -> Iterator[File]:
    return (file for file in (piece.load() if piece.load else ()) if file.path.startswith(folder))


def _parted(below: Iterable[File], folder: str) -> tuple[list[File], list[str]]:
    """A folder's `children`, from files at any depth."""
    files, inner = list[File](), set[str]()
    for file in below:
        name, slash, _ = file.path[len(folder) :].partition("/")
        if slash:
            inner.add(name)
        else:
            files.append(file)
    return sorted(files), sorted(inner)
