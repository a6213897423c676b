"""Sharing out the listing of a disk by folders. One folder is read by one worker, since no system call parts it.

`Folder.listing` enters a folder only once, however many links lead to it. Workers cannot know what the others have
entered, so they follow links and report their targets, and `is_tangled` says afterwards whether that was safe.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

from shardwright.sources.files.listed import Listed
from shardwright.sources.files.trees import File, Folder

_SHARES = 32  # into which a worker cuts what it leaves
_MOST_LINKS = 3  # on the way to one folder. More are taken for a loop


class _Place(NamedTuple):
    folder: str
    real: str
    route: tuple[tuple[str, ...], ...]  # the folders between links, and each link's name by itself

    @property
    def order(self) -> tuple[object, ...]:
        """That of `Folder.listing`: depth first, and behind a link only when all that needs fewer links is listed."""
        return len(self.route), self.route

    def inner(self, folder: str, real: str) -> Self:
        return type(self)(folder, real, (*self.route[:-1], (*self.route[-1], folder[len(self.folder) : -1])))

    def linked(self, folder: str, real: str) -> Self:
        return type(self)(folder, real, (*self.route, (folder[len(self.folder) : -1],), ()))


class Subtrees(NamedTuple):
    """Folders that follow each other in the listing."""

    places: Sequence[_Place]

    @classmethod
    def whole(cls, tree: Folder) -> Self:
        return cls([_Place("", os.path.realpath(tree.path), ((),))])

    def list(self, tree: Folder, piece_files: int, pieces: int | None) -> Iterator["Listed | Subtrees"]:
        """Its files. After about so many `pieces` of them, shares of the rest."""
        root, first, pending = os.path.realpath(tree.path), self.places[0].order, [*reversed(self.places)]
        files: list[File] = []
        links: list[_Place] = []
        number = folders = 0
        # Opening a folder costs about as much as reading a hundred names.
        while pending and (pieces is None or number * piece_files + len(files) + 100 * folders < pieces * piece_files):
            place, inner, linked = pending.pop(), list[tuple[str, str]](), list[tuple[str, str]]()
            for file in tree.enter(place.folder, place.real, root, inner, linked):
                files.append(file)
                if len(files) == piece_files:
                    yield Listed((first, number := number + 1), files)
                    files = []
            pending += (place.inner(*found) for found in reversed(inner))
            links += (place.linked(*found) for found in linked)
            folders += 1
        targets = [link.real for link in links]
        tangled = bool(links) and (len(links[0].route) > 2 * _MOST_LINKS + 1 or is_tangled([root, *targets]))
        yield Listed((first, number + 1), files, targets, tangled)
        for share in () if tangled else (*_cut(pending[::-1]), *_cut(links)):
            yield from [share] if pieces else share.list(tree, piece_files, None)


def _cut(places: Sequence[_Place]) -> Iterator[Subtrees]:
    size = len(places) // _SHARES + 1
    return (Subtrees(places[start : start + size]) for start in range(0, len(places), size))


def is_tangled(targets: Iterable[str]) -> bool:
    """Whether one of these folders is another, or lies in another."""
    return any(inner.startswith(outer) for outer, inner in pairwise(sorted(f"{target}/" for target in targets)))
