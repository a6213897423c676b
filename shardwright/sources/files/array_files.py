"""Trees in which each .npy file is one sample: an image, or a vector. Nothing in them is ever unpickled."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from shardwright.format import rows
from shardwright.images.decoding import npy
from shardwright.images.reject import Unreadable
from shardwright.sources.base import Content, Unread
from shardwright.sources.files.blobs import Blob
from shardwright.sources.files.trees import NOT_AN_IMAGE, File, Tree

RAW_ENDINGS = (".bin", ".raw", ".dat")


class ArrayFiles(Tree):
    def __init__(self, outer: Tree, channel_axis: str) -> None:
        self.outer, self._channel_axis = outer, channel_axis
        self.path, self.key_prefix, self.context = outer.path, outer.key_prefix, outer.context
        self.seekable = outer.seekable
        self._suffix = f" {channel_axis}"  # in the stamps, so that a rebuild with the other axis reads again

    def named_as_image(self, path: str) -> bool:
        return path.lower().endswith(".npy")

    def _revived(self, files: Iterable[File]) -> Iterator[File]:
        for file in files:
            skipped = file.reason == NOT_AN_IMAGE and file.stamp and self.named_as_image(file.path)
            yield file._replace(fate=None, reason=None).judged(None) if skipped else file

    def listing(self, folder: str = "") -> Iterator[File]:
        return self._revived(self.outer.listing(folder))

    def children(self, folder: str) -> tuple[list[File], list[str]]:
        files, folders = self.outer.children(folder)
        return list(self._revived(files)), folders

    def describe(self, files: Sequence[File]) -> list[File]:
        described = self._revived(self.outer.describe(files))
        return [file._replace(stamp=file.stamp and file.stamp + self._suffix) for file in described]

    def blob(self, file: File) -> Blob | None:
        return self.outer.lookup(file.path)

    def read(self, references: pa.Table) -> Iterator[Content | Unread]:
        stamps = [stamp and stamp.removesuffix(self._suffix) for stamp in references["stamp"].to_pylist()]
        for content in self.outer.read(rows.put(references, stamp=stamps)):
            try:
                yield self._sample(content) if isinstance(content, bytes) else content
            except Unreadable as error:
                yield Unread("rejected", str(error))

    def _sample(self, content: bytes) -> Content:
        return npy.read_array(content, self._channel_axis)


class VectorFiles(ArrayFiles):
    """A vector of length L is an image of L×1×1. Beside .npy files it reads raw ones, of little-endian `dtype`."""

    def __init__(self, outer: Tree, dtype: str | None) -> None:
        super().__init__(outer, f"vector of {dtype}")
        self._dtype = dtype

    def named_as_image(self, path: str) -> bool:
        return path.lower().endswith((".npy", *(RAW_ENDINGS if self._dtype else ())))

    def _sample(self, content: bytes) -> Content:
        if content.startswith(npy.MAGIC) or not self._dtype:
            values = npy.read_any(content)
        elif content.startswith(b"PK\3\4"):
            raise Unreadable("not raw numbers: it is a zip archive, as torch.save and numpy.savez write")
        elif len(content) % np.dtype(self._dtype).itemsize:
            raise Unreadable(f"wrong length: {len(content):,} bytes are no whole number of {self._dtype} values")
        else:
            values = np.frombuffer(content, np.dtype(self._dtype).newbyteorder("<"))
        if not values.size or values.size != max(values.shape, default=1):
            raise Unreadable(f"unsupported array: its shape is {values.shape}, and the other samples are vectors")
        return values.astype(np.uint8 if values.dtype.kind == "b" else values.dtype, copy=False).reshape(-1, 1, 1)
