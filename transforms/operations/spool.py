"""Keeping the tables between a local build's steps out of memory, where all its processes can reach them."""

import contextlib
import fcntl
import mmap
import os
import struct
import tempfile
import threading
import weakref
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from shardwright.format import uniform

_PLACE = struct.Struct("<3Q")
_LEAST_MAPPED = 2**20  # bytes. Of a mapped table only the wanted columns are read


@dataclass(frozen=True)
class Spooled:
    """Stands for a table in a spool."""

    start: int
    size: int  # in bytes
    length: int  # in rows

    def __len__(self) -> int:
        return self.length

    def __bytes__(self) -> bytes:
        return _PLACE.pack(self.start, self.size, self.length)

    @classmethod
    def of_bytes(cls, data: bytes) -> Self:
        return cls(*_PLACE.unpack(data))


class Spool:
    """A nameless file of tables, which goes with the last process that has it open. Any of them may put and get."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._lock = threading.Lock()
        self._lent: tuple[weakref.ref[pa.Table], Spooled] | None = None  # the last table that was got whole

    @classmethod
    @contextlib.contextmanager
    def new(cls) -> Iterator[Self]:
        with tempfile.TemporaryFile(buffering=0) as file:
            yield cls(file.fileno())

    def put(self, table: pa.Table) -> Spooled:
        if (lent := self._lent) and lent[0]() is table:  # a step has passed on what it was given
            return lent[1]
        view = memoryview(uniform.encode(table))
        try:
            spooled = Spooled(self._reserve(len(view)), len(view), len(table))
            while view:
                view = view[os.pwrite(self.descriptor, view, spooled.start + spooled.size - len(view)) :]
        except OSError as error:  # the file has no name to give
            raise OSError(
                error.errno, f"{error.strerror} in the temporary folder (TMPDIR)", tempfile.gettempdir()
            ) from error
        return spooled

    def _reserve(self, size: int) -> int:
        with self._lock:  # the file's lock keeps out other processes, but no thread of this one
            fcntl.lockf(self.descriptor, fcntl.LOCK_EX)
            try:
                start = os.fstat(self.descriptor).st_size
                os.ftruncate(self.descriptor, start + size + -size % 64)  # Arrow wants its buffers aligned
            finally:
                fcntl.lockf(self.descriptor, fcntl.LOCK_UN)
        return start

    def _bytes(self, spooled: Spooled) -> pa.Buffer:
        if spooled.size < _LEAST_MAPPED:
            return pa.py_buffer(os.pread(self.descriptor, spooled.size, spooled.start))
        lead = spooled.start % mmap.ALLOCATIONGRANULARITY
        mapped = mmap.mmap(self.descriptor, lead + spooled.size, access=mmap.ACCESS_READ, offset=spooled.start - lead)
        return pa.py_buffer(mapped)[lead:]

    def column_names(self, spooled: Spooled) -> list[str]:
        return uniform.column_names(self._bytes(spooled))

    def get(self, spooled: Spooled, columns: Collection[str] | None = None) -> pa.Table:
        """The table, or those of the named columns that it has."""
        table = uniform.decode(self._bytes(spooled), columns)
        if columns is None:
            self._lent = weakref.ref(table), spooled
        return table
