"""Sharing out the listing of a bucket by ranges of keys, whether it has many folders or one.

A bucket cannot say where its middle is. But keys branch like a tree at each character, and one request finds the next
branch. So a worker that has listed its fill cuts the rest of its range at the following branches: a few small ones
near it, and ever larger ones above. Each is cut again by the worker that gets it.
"""

import os
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from shardwright.errors import BuildFailure
from shardwright.sources.files.listed import Listed
from shardwright.sources.files.trees import File, Folder

_END = "\U0010fffd"  # after any character of a name. Whatever the bounds are, the ranges cover every key
_MOST_CUTS = 512  # since each takes a request


def _parting(one: str, other: str) -> int:
    """The length of the shortest beginning that tells two keys apart."""
    return len(os.path.commonprefix([one, other])) + 1  # noqa: RUF071


class KeyRange(NamedTuple):
    after: str = ""
    last: str | None = None

    def holds(self, path: str) -> bool:
        return self.last is None or path <= self.last

    def list(self, tree: Folder, piece_files: int, pieces: int | None) -> Iterator["Listed | KeyRange"]:
        """Its files. After so many `pieces` of them, ranges for the rest."""
        files: list[File] = []
        number, previous = 0, self.after
        for file in tree.listing_after(self.after):
            if file.path <= previous:
                if self != KeyRange():
                    raise BuildFailure(
                        f"The store lists {file.path!r} after {previous!r} under {tree.path}, so several workers "
                        "cannot share the listing. Copy the source to a store that lists keys in order, or build on "
                        "one machine."
                    )
                pieces = None  # nothing is shared out yet, so this worker can list it all
            if not self.holds(previous := file.path):
                break
            files.append(file)
            if len(files) == piece_files:
                yield Listed((self.after, number := number + 1), files)
                if number == pieces:
                    yield from self._rest(tree, files[-len(files) // 4].path, previous)
                    return
                files = []
        if files:
            yield Listed((self.after, number + 1), files)

    def _rest(self, tree: Folder, earlier: str, path: str) -> Iterator["KeyRange"]:
        """The ranges after `path`. Where it parts from an `earlier` key tells how small the first may be."""
        cuts, depth = [path], _parting(earlier, path)
        while len(cuts) <= _MOST_CUTS and (cut := path[:depth] + _END) > path and self.holds(cut):
            following = next(tree.listing_after(cut), None)
            if following is None or following.path <= cut or not self.holds(following.path):
                break
            cuts.append(cut)
            depth, path = min(depth, _parting(path, following.path)), following.path
        yield from (KeyRange(after, last) for after, last in pairwise(cuts))
        yield KeyRange(cuts[-1], self.last)
