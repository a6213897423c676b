"""Keeping the tables between stages out of memory."""

import os
import tempfile
import weakref

import pyarrow as pa

HELD_BYTES = 256 * 2**20


def _encode(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=None if len(table) < 256 else "lz4", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table.combine_chunks())
    data: bytes = sink.getvalue().to_pybytes()
    return data


def _decode(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


class Spool:
    """Numbered tables, which Beam's engine would otherwise keep in memory until the job ends.

    A small build's are held as they are, which spares it all encoding. Past HELD_BYTES, all go to a nameless file.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._room = HELD_BYTES
        self._count = self._last = 0
        self._held: dict[int, pa.Table] = {}
        self._spans: dict[int, tuple[int, int]] = {}  # length and offset
        self._lent = weakref.WeakValueDictionary[int, pa.Table]()

    def put(self, table: pa.Table) -> int:
        # A Flatten reads each table only to write it again.
        if self._lent.get(self._last) is table:
            return self._last
        self._count += 1
        self._held[self._count] = table
        self._room -= table.get_total_buffer_size()
        while self._room < 0 and self._held:
            number, table = self._held.popitem()
            view = memoryview(_encode(table))
            self._spans[number] = len(view), self._file.seek(0, os.SEEK_END)
            while view:
                view = view[self._file.write(view) :]
        return self._count

    def get(self, number: int) -> pa.Table:
        table = self._held.get(number)
        if table is None:
            table = _decode(os.pread(self._file.fileno(), *self._spans[number]))
        self._last, self._lent[number] = number, table
        return table

    def pop(self, number: int) -> pa.Table:
        table = self.get(number)
        self._held.pop(number, None)
        return table

    def close(self) -> None:
        self._held.clear()
        self._file.close()
