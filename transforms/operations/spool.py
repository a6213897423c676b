"""Keeping the tables between stages out of memory."""

import os
import tempfile
import threading
import weakref

import pyarrow as pa

HELD_BYTES = 256 * 2**20


def _encode(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=None if len(table) < 256 else "lz4", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table.combine_chunks())
    return sink.getvalue()


def _decode(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


class Spool:
    """Numbered tables, which Beam's engine would otherwise keep in memory until the job ends.

    A small build's are held as they are, which spares it all encoding. Past HELD_BYTES, all go to a nameless file.
    Any thread may put and get.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        self._room = HELD_BYTES
        self._count = self._last = self._end = 0
        self._held: dict[int, pa.Table] = {}
        self._unwritten: dict[int, int] = {}  # the size of each held table that no thread has begun to write
        self._spans: dict[int, tuple[int, int]] = {}  # length and offset
        self._lent = weakref.WeakValueDictionary[int, pa.Table]()

    def put(self, table: pa.Table) -> int:
        size = table.get_total_buffer_size()
        with self._lock:
            # A Flatten reads each table only to write it again.
            if self._lent.get(self._last) is table:
                return self._last
            number = self._count = self._count + 1
            self._held[number], self._unwritten[number] = table, size
            self._room -= size
            leaving = {each: self._held[each] for each in self._unwritten} if self._room < 0 else {}
            if leaving:
                self._unwritten = {}
        while leaving:
            self._write(*leaving.popitem())
        return number

    def _write(self, number: int, table: pa.Table) -> None:
        view = memoryview(_encode(table))
        with self._lock:
            span = len(view), self._end
            end = self._end = self._end + len(view)
        while view:
            view = view[os.pwrite(self._file.fileno(), view, end - len(view)) :]
        with self._lock:
            self._spans[number] = span
            self._held.pop(number, None)

    def _read(self, number: int) -> pa.Table:
        table = self._held.get(number)
        return _decode(os.pread(self._file.fileno(), *self._spans[number])) if table is None else table

    def get(self, number: int) -> pa.Table:
        table = self._read(number)
        with self._lock:
            self._last, self._lent[number] = number, table
        return table

    def pop(self, number: int) -> pa.Table:
        """`get`, for the last time."""
        table = self._read(number)
        with self._lock:
            self._held.pop(number, None)
            if self._room >= 0:
                self._room += self._unwritten.pop(number)
        return table

    def close(self) -> None:
        self._held.clear()
        self._file.close()
