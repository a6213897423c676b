"""Several archives as one tree, in which cat.tar stands for the folder cat/."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import pyarrow as pa

from shardwright.errors import ShardwrightError
from shardwright.sources.base import Content, Unread
from shardwright.sources.files.archives import Archive, open_archive
from shardwright.sources.files.blobs import Blob
from shardwright.sources.files.trees import EXCLUDED, File, Tree

_ENDING = re.compile(r"\.(zip|tar(\.\w+)?|t[gx]z|tbz2?)$", re.IGNORECASE)


def unpacked_name(path: str) -> str:
    return _ENDING.sub("", path)


class Bundle(Tree):
    """An archive is listed only when a path inside it is asked for. The files beside the archives keep their paths."""

    def __init__(self, outer: Tree, archives: Sequence[File], allow_outside: bool) -> None:
        self._outer, self._allow_outside = outer, allow_outside
        self.path, self.key_prefix, self.context = outer.path, outer.key_prefix, outer.context
        self._archives: dict[str, Blob] = {}  # by the folder that each stands for
        for blob in outer.blobs(archives):
            other = self._archives.setdefault(f"{unpacked_name(blob.path)}/", blob)
            if other is not blob:
                raise ShardwrightError(f"{self.path} holds both {other.path} and {blob.path}. Remove one of them.")
        self._paths = {blob.path for blob in self._archives.values()}
        self._opened: dict[str, Archive] = {}
        self.seekable = outer.seekable and all(re.search(r"(?i)\.(tar|zip)$", path) for path in self._paths)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_opened": {}}

    def _archive(self, folder: str) -> Archive:
        if folder not in self._opened:
            blob = self._archives[folder]
            if not (archive := open_archive(blob, self._allow_outside)):
                raise blob.mislabelled("a zip or tar archive")
            if len(self._opened) >= 32:  # each holds the names of its members
                self._opened.clear()
            self._opened[folder] = archive
        return self._opened[folder]

    def holder(self, path: str) -> str | None:
        folders = (path[: slash.end()] for slash in re.finditer("/", path))
        return next((folder for folder in folders if folder in self._archives), None)

    @staticmethod
    def _under(folder: str, files: Iterator[File] | list[File]) -> Iterator[File]:
        return (file._replace(path=folder + file.path) for file in files)

    def listing(self, folder: str = "") -> Iterator[File]:
        if holder := self.holder(folder):
            yield from self._under(holder, self._archive(holder).listing(folder.removeprefix(holder)))
            return
        for file in self._outer.listing(folder):
            if file.path not in self._paths:
                yield file
            elif self.left_out(unpacked_name(file.path)):
                yield file.with_fate("excluded", EXCLUDED)
            else:
                yield from self.listing(f"{unpacked_name(file.path)}/")

    def children(self, folder: str) -> tuple[list[File], list[str]]:
        if holder := self.holder(folder):
            files, folders = self._archive(holder).children(folder.removeprefix(holder))
            return list(self._under(holder, files)), folders
        files, folders = self._outer.children(folder)
        packed = [unpacked_name(file.path.removeprefix(folder)) for file in files if file.path in self._paths]
        return [file for file in files if file.path not in self._paths], sorted({*folders, *packed})

    def describe(self, files: Sequence[File]) -> list[File]:
        beside = iter(self._outer.describe([file for file in files if file.at is None]))
        return [next(beside) if file.at is None else file for file in files]

    def blob(self, file: File) -> Blob | None:
        if holder := self.holder(file.path):
            return self._archive(holder).lookup(file.path.removeprefix(holder))
        return self._outer.lookup(file.path)

    def read(self, references: pa.Table) -> Iterator[Content | Unread]:
        start = 0
        for holder, run in groupby(references["file"].to_pylist()):
            count = len(list(run))
            yield from (self._archive(holder) if holder else self._outer).read(references.slice(start, count))
            start += count
