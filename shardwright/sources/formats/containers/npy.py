"""NumPy's .npy and .npz files. Nothing in them is ever unpickled."""

import math
import posixpath
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.errors import dimensions
from shardwright.images.decoding.npy import MAGIC, read_header
from shardwright.images.reject import Unreadable
from shardwright.options.source import SourceOptions
from shardwright.sources.files import Blob, names
from shardwright.sources.files.archives import Zip, is_zip
from shardwright.sources.formats.containers.container import ContainerFiles, ContainerFormat
from shardwright.sources.formats.containers.named_arrays import OPTIONS, NamedArray, open_arrays, partner_files
from shardwright.sources.formats.containers.stacks import Interleaved, Stack, StackSource
from shardwright.sources.limits import MAX_TABLE_BYTES


@dataclass(frozen=True)
class _NpyArray(NamedArray):
    start: int
    fortran: bool

    def load(self) -> NDArray[Any]:
        values = np.frombuffer(self.blob.whole(MAX_TABLE_BYTES), self.dtype, offset=self.start)
        return values.reshape(self.shape, order="F" if self.fortran else "C")

    def stack(self, **fields: Any) -> Stack:
        if self.fortran and len(self.shape) > 2:  # a flat row's values keep their order
            fields |= {"shape": fields["shape"][::-1], "axes": tuple(2 - axis for axis in fields["axes"])}
        return (Interleaved if self.fortran else Stack)(blob=self.blob, start=self.start, **fields)


def _array(blob: Blob, file: str, member: str = "") -> _NpyArray:
    if not (head := blob.head(2**14)).startswith(MAGIC):
        raise blob.mislabelled("a NumPy file")
    try:
        shape, order, dtype, start = read_header(head)
    except Unreadable:
        raise blob.damaged("its header cannot be read") from None
    if min(shape, default=0) < 0 or not dtype.itemsize:
        raise blob.damaged(f"it claims {dtype} of shape {dimensions(shape)}")
    if not dtype.hasobject:
        blob.expect(start + math.prod(shape) * dtype.itemsize)
    return _NpyArray(blob, file, member, dtype, shape, start, order == "F")


def _arrays(blob: Blob) -> list[NamedArray]:
    file = posixpath.splitext(blob.path)[0]
    if not is_zip(blob):
        return [_array(blob, file)]
    archive = Zip(blob, allow_outside=False)
    members = {member.path.removesuffix(".npy"): archive.blob(member) for member in archive.listing()}
    return [
        _array(replace(inner, name=f"{blob.name}:{name}"), file, name)
        for name, inner in members.items()
        if inner and inner.path.endswith(".npy") and not names.is_clutter(name)
    ]


def arrays_in(found: ContainerFiles) -> list[NamedArray]:
    return [array for blob in (*found.claimed, *partner_files(found)) for array in _arrays(blob)]


def _open(found: ContainerFiles, options: SourceOptions) -> StackSource:
    return open_arrays(found, arrays_in(found), options, [], folders_are_splits=True)


FORMAT = ContainerFormat("numpy", r".*\.np[yz]", _open, OPTIONS, starts=lambda blob: blob.head(len(MAGIC)) == MAGIC)
