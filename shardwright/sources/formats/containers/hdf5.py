"""Arrays in HDF5 files. Only data that lies in the file itself is read: no link or filter may reach outside it."""

import contextlib
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.errors import dimensions
from shardwright.options.source import SourceOptions
from shardwright.sources.files import Blob, names
from shardwright.sources.files.blobs import WatchedStream
from shardwright.sources.formats.containers.container import ContainerFiles, ContainerFormat
from shardwright.sources.formats.containers.named_arrays import OPTIONS, NamedArray, open_arrays, partner_files
from shardwright.sources.formats.containers.stacks import Stack, StackSource
from shardwright.sources.limits import BLOCK_BYTES, MAX_IMAGE_BYTES, MAX_TABLE_BYTES

_MAGIC = b"\x89HDF\r\n\x1a\n"
_MAX_ARRAYS = 1000
_MAX_PACKED = 4 * BLOCK_BYTES  # HDF5 is read out of order, so a file in a compressed stream is loaded whole
# gzip, shuffle, Fletcher, szip, n-bit, scale-offset and LZF. For any other, the library would load a plug-in.
_BUILT_IN_FILTERS = {1, 2, 3, 4, 5, 6, 32000}


@contextlib.contextmanager
def _opened(blob: Blob) -> Iterator[Any]:
    import h5py  # every source's recognition loads this module

    with blob.open() as stream:
        if not blob.seekable:
            stream = io.BytesIO(content := stream.read(_MAX_PACKED + 1))
            if len(content) > _MAX_PACKED:
                raise blob.error("is compressed, and HDF5 is not read from front to back. Unpack it first.")
        watched = WatchedStream(stream)
        try:
            with h5py.File(watched, "r") as file:
                yield file
        except (OSError, RuntimeError, KeyError, ValueError, TypeError, OverflowError) as error:
            # HDF5 holds the stream, so a traceback kept there is never freed, and crashes the interpreter at its exit.
            failure, watched.failure = watched.failure, None
            raise failure or blob.damaged(str(error)[:200]) from None


def _dataset(file: Any, member: str, blob: Blob) -> Any:
    """The array, once it is known to lie whole in this file."""
    import h5py

    found = file
    for part in member.split("/"):
        if not isinstance(found.get(part, getlink=True), h5py.HardLink):
            raise blob.error("is a link, and links are not followed. Copy the array into the file.")
        found = found[part]
    if found.is_virtual or found.external:
        raise blob.error("keeps its values in other files, which are never opened. Copy the array into the file.")
    layout = found.id.get_create_plist()
    if other := {layout.get_filter(i)[0] for i in range(layout.get_nfilters())} - _BUILT_IN_FILTERS:
        raise blob.error(f"needs a plug-in for HDF5 filter {min(other)}. Convert it with `h5repack -f GZIP=4`.")
    # What was never written reads as zeros, and costs the file no space however much it claims.
    if found.chunks:
        if math.prod(found.chunks) * found.dtype.itemsize > MAX_IMAGE_BYTES:
            raise blob.error(f"has chunks of over {MAX_IMAGE_BYTES:,} bytes. Save it in smaller ones.")
        needed = math.prod(-(-size // chunk) for size, chunk in zip(found.shape, found.chunks, strict=True))
        written = found.id.get_num_chunks() >= needed
    else:
        written = found.id.get_storage_size() or not found.size
    if not written:
        raise blob.error("was not written to its end. Save it again, or resize it to the rows that it holds.")
    return found


@dataclass(frozen=True)
class _Hdf5Stack(Stack):
    def stored(self, at: NDArray[np.int64]) -> Iterator[NDArray[Any]]:
        with _opened(self.blob) as file:
            images = _dataset(file, self.blob.path, self.blob)
            for run in self.runs(at):
                yield images[int(run[0]) : int(run[-1]) + 1][run - run[0]].astype(self.dtype, copy=False)


@dataclass(frozen=True)
class _Hdf5Array(NamedArray):
    def load(self) -> NDArray[Any]:
        if math.prod(self.shape) * self.dtype.itemsize > MAX_TABLE_BYTES:
            raise self.blob.error(f"has the shape {dimensions(self.shape)}, which is too large for labels.")
        with _opened(self.blob) as file:
            values = _dataset(file, self.member, self.blob)
            return np.asarray(values[()], "S" if self.dtype.kind == "S" else None).reshape(self.shape)

    def stack(self, **fields: Any) -> Stack:
        with _opened(self.blob) as file:
            _dataset(file, self.member, self.blob)
        return _Hdf5Stack(blob=self.blob, **fields)


def _arrays(blob: Blob, notes: list[str]) -> list[NamedArray]:
    import h5py

    if not _starts(blob):
        raise blob.mislabelled("an HDF5 file")
    arrays: list[NamedArray] = []
    links: list[tuple[str, Any]] = []
    stem = re.sub(r"\.[^./]*(\.gz)?$", "", blob.path)

    def visit(name: str, link: Any) -> bool | None:
        links.append((name, link))
        return len(links) > _MAX_ARRAYS or None  # anything but None ends the walk

    with _opened(blob) as file:
        file.visititems_links(visit)
        if len(links) > _MAX_ARRAYS:
            raise blob.error(f"holds over {_MAX_ARRAYS:,} arrays. Stack the images in one, N×H×W or N×H×W×C.")
        for name, link in links:
            if isinstance(link, h5py.HardLink) and isinstance(found := file[name], h5py.Dataset) and found.shape:
                # Text has a length of its own in each row; other such rows are not read.
                text, ragged = h5py.check_string_dtype(found.dtype), found.dtype.hasobject
                dtype = np.dtype("S1" if text else "V1" if ragged else found.dtype.str)
                shape = found.shape[:1] if set(found.shape[1:]) == {1} else found.shape  # as N×1×1×1 labels
                arrays.append(_Hdf5Array(blob.as_member(name), stem, name, dtype, shape))
    if outside := [name for name, link in links if isinstance(link, h5py.ExternalLink)]:
        problem = f"links to other files, which are never opened: {names.some(outside)}."
        if not any(len(array.shape) > 1 for array in arrays):
            raise blob.error(f"{problem} Copy the arrays into the file.")
        notes.append(f"{blob.name} {problem}")
    return arrays


def _starts(blob: Blob) -> bool:
    """The signature may follow a block of the writer's own, of 512 bytes or a doubling of that."""
    head = blob.head(4096 + len(_MAGIC))
    # MATLAB's files are HDF5 too, but with the axes reversed.
    return not head.startswith(b"MATLAB") and any(head.startswith(_MAGIC, at) for at in (0, 512, 1024, 2048, 4096))


def arrays_in(found: ContainerFiles, notes: list[str]) -> list[NamedArray]:
    paths = {blob.path for blob in found.claimed}
    # A download may still lie beside what was unpacked from it.
    blobs = [blob for blob in found.claimed if not (blob.path.endswith(".gz") and blob.path[:-3] in paths)]
    return [array for blob in (*blobs, *partner_files(found)) for array in _arrays(blob.unpacked(), notes)]


def _open(found: ContainerFiles, options: SourceOptions) -> StackSource:
    notes: list[str] = []
    return open_arrays(found, arrays_in(found, notes), options, notes, folders_are_splits=False)


FORMAT = ContainerFormat(
    "hdf5",
    r"(?!.*(model|weights)).*\.(h5|hdf5?)(\.gz)?",  # Keras saves its models as HDF5
    _open,
    OPTIONS,
    spare=True,
    starts=_starts,
)
