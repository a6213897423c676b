"""SVHN's cropped digits, in MATLAB 5 files. SciPy would load extra_32x32.mat whole, which takes gigabytes."""

import io
import math
import posixpath
import struct
import zlib
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright.options.source import SourceOptions
from shardwright.sources.files import Blob, read_exactly
from shardwright.sources.formats.containers.container import ContainerFiles, ContainerFormat
from shardwright.sources.formats.containers.stacks import Stack, StackSource
from shardwright.sources.matching import split_names

_FILE_HEADER, _MATRIX, _COMPRESSED = 128, 14, 15
_TYPES = {1: "i1", 2: "u1", 3: "<i2", 4: "<u2", 5: "<i4", 6: "<u4", 7: "<f4", 9: "<f8", 12: "<i8", 13: "<u8"}
_TAG = struct.Struct("<II")


class _Inflated(io.RawIOBase):
    """A zlib stream, which seeks forwards only."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._zlib, self._at = stream, zlib.decompressobj(), 0

    def read(self, size: int = -1) -> bytes:
        while size and not self._zlib.eof:
            packed = self._zlib.unconsumed_tail or self._stream.read(2**16)
            if data := self._zlib.decompress(packed, size):
                self._at += len(data)
                return data
            if not packed:
                raise EOFError("a compressed variable ends too soon")
        return b""

    def seek(self, offset: int, whence: int = 0) -> int:
        while self._at < offset and self.read(min(offset - self._at, 2**20)):
            pass
        return self._at


class _Variable(NamedTuple):
    blob: Blob
    start: int
    dtype: str
    shape: tuple[int, ...]  # the first axis varies fastest


def _variable(blob: Blob) -> tuple[bytes, _Variable | None]:
    """A matrix's name and, if it holds numbers, where they lie."""
    at = _TAG.size
    fields: list[bytes] = []
    with blob.open() as stream:
        if _TAG.unpack(read_exactly(stream, _TAG.size))[0] != _MATRIX:
            raise blob.damaged("a variable is no matrix")
        while True:  # the flags, the shape, the name, and then the values
            tag = read_exactly(stream, _TAG.size)
            kind, size = _TAG.unpack(tag)
            small = kind >> 16  # up to four bytes lie in the tag itself
            if len(fields) == 3:
                break
            if not small and size > 256:
                raise blob.damaged("a variable's header is too long")
            padded = 0 if small else -(-size // 8) * 8
            fields.append(tag[4 : 4 + small] if small else read_exactly(stream, padded)[:size])
            at += _TAG.size + padded
    shape = tuple(size for (size,) in struct.iter_unpack("<I", fields[1][: len(fields[1]) // 4 * 4]))
    dtype = _TYPES.get(kind & 0xFFFF)
    if not dtype or math.prod(shape) * np.dtype(dtype).itemsize != (small or size):
        return fields[2], None
    return fields[2], _Variable(blob, at + (4 if small else _TAG.size), dtype, shape)


def _variables(blob: Blob) -> dict[bytes, _Variable | None]:
    if blob.head(_FILE_HEADER)[124:] != b"\0\1IM":
        raise blob.mislabelled("a MATLAB 5 file, as SVHN's cropped digits are")
    variables, at = [], _FILE_HEADER
    while at < blob.length():
        kind, size = _TAG.unpack(blob.read(at, _TAG.size))
        if at + _TAG.size + size > blob.length():
            raise blob.damaged(f"a variable claims {size:,} bytes, which is more than is left")
        packed = blob.window(at + _TAG.size, size).through(_Inflated)
        variables.append(_variable(packed if kind == _COMPRESSED else blob.window(at, _TAG.size + size)))
        at += _TAG.size + size
    return dict(variables)


def _labels(y: _Variable) -> NDArray[Any]:
    start = y.start + math.prod(y.shape) * np.dtype(y.dtype).itemsize
    with y.blob.open() as stream:
        content = read_exactly(stream, start)
        stream.read(16)  # reading past the padding makes zlib compare its checksum
        stream.read(1)
    labels = np.frombuffer(content, y.dtype, offset=y.start)
    if len(wrong := labels[~np.isin(labels, range(11))]):
        raise y.blob.error(f"has the label {wrong[0]}, outside 1 to 10. It is damaged, or not SVHN.")
    return labels.astype(np.int64) % 10  # 10 is the digit 0


def _stack(blob: Blob) -> Stack:
    variables = _variables(blob)
    x, y = variables.get(b"X"), variables.get(b"y")
    if not x or not y or len(x.shape) not in (3, 4):
        raise blob.error("lacks SVHN's variables: X of (row, column, channel, N), and y. Download it again.")
    height, width, channels, count = (*x.shape, 1)[:4]  # MATLAB drops a last axis of one
    if math.prod(y.shape) != count:
        raise blob.error(f"holds {count:,} images and {math.prod(y.shape):,} labels.")
    split = split_names.own(posixpath.basename(blob.path).replace("_32x32", ""))
    shape, labels = (channels, width, height), partial(_labels, y)
    return Stack(x.blob, count, shape, (2, 1, 0), dtype=x.dtype, start=x.start, split=split, labels=labels)


def _open(found: ContainerFiles, options: SourceOptions) -> StackSource:
    found.one_folder()
    return StackSource([_stack(blob) for blob in found.claimed], list("0123456789"))


FORMAT = ContainerFormat("svhn", r"\w+_32x32\.mat", _open)
