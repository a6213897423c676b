"""A tree in which each .npy file is one image. Nothing in them is ever unpickled."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from shardwright.format import rows
from shardwright.images import npy
from shardwright.images.reject import Unreadable
from shardwright.sources.base import Content, Unread
from shardwright.sources.files.blobs import Blob
from shardwright.sources.files.trees import File, Tree


def _image(content: bytes, channel_axis: str) -> Content | Unread:
    try:
        return npy.read_array(content, channel_axis)
    except Unreadable as error:
        return Unread("rejected", str(error))


class ArrayFiles(Tree):
    def __init__(self, outer: Tree, channel_axis: str) -> None:
        self._outer, self._channel_axis = outer, channel_axis
        self.path, self.key_prefix, self.context = outer.path, outer.key_prefix, outer.context
        self.seekable = outer.seekable
        self._suffix = f" {channel_axis}"  # in the stamps, so that a rebuild with the other axis reads again

    def named_as_image(self, path: str) -> bool:
        return path.lower().endswith(".npy")

    def _revived(self, files: Iterable[File]) -> Iterator[File]:
        for file in files:
            skipped = file.reason == "not a picture" and file.stamp and self.named_as_image(file.path)
            yield file._replace(fate=None, reason=None).judged(None) if skipped else file

    def listing(self, folder: str = "") -> Iterator[File]:
        return self._revived(self._outer.listing(folder))

    def children(self, folder: str) -> tuple[list[File], list[str]]:
        files, folders = self._outer.children(folder)
        return list(self._revived(files)), folders

    def describe(self, files: Sequence[File]) -> list[File]:
        described = self._revived(self._outer.describe(files))
        return [file._replace(stamp=file.stamp and file.stamp + self._suffix) for file in described]

    def blob(self, file: File) -> Blob | None:
        return self._outer.lookup(file.path)

    def read(self, references: pa.Table) -> Iterator[Content | Unread]:
        stamps = [stamp and stamp.removesuffix(self._suffix) for stamp in references["stamp"].to_pylist()]
        for content in self._outer.read(rows.put(references, stamp=stamps)):
            yield _image(content, self._channel_axis) if isinstance(content, bytes) else content
