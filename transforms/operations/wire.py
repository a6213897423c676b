"""A table as few bytes, for a cluster's shuffles and parked columns.

Most of a row's columns are null or repeat a few names. Arrow would store an offset or a slot for each of their values,
and a rising offset hardly compresses. So a column without a value is sent as Arrow's null type, which has no buffer,
and one that repeats its text as a dictionary.
"""

import pyarrow as pa
import pyarrow.compute as pc

_TRIED = 64  # values of a column, which tell whether it repeats


def _compact(column: pa.ChunkedArray) -> pa.Array:
    if column.null_count == len(column):
        return pa.nulls(len(column))
    values = column.combine_chunks()
    if values.type in (pa.string(), pa.binary()) and 2 * len(pc.unique(values[:_TRIED])) <= _TRIED < len(values):
        return values.dictionary_encode()
    return values


def _restored(column: pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if column.type == kind:
        return column
    return pa.nulls(len(column), kind) if column.type == pa.null() else column.cast(kind)


def encode(table: pa.Table) -> bytes:
    """One zstd stream, which also shrinks the schemas: in a small table they are most of the bytes."""
    compact = pa.table(list(map(_compact, table.columns)), table.column_names)
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as stream:
        stream.write(table.schema.serialize())
        with pa.ipc.new_stream(stream, compact.schema, options=pa.ipc.IpcWriteOptions(use_threads=False)) as writer:
            writer.write_table(compact)
    data: bytes = sink.getvalue().to_pybytes()
    return data


def decode(data: bytes) -> pa.Table:
    with pa.CompressedInputStream(pa.BufferReader(data), "zstd") as stream:
        schema = pa.ipc.read_schema(pa.ipc.read_message(stream))
        compact = pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
    return pa.Table.from_arrays(list(map(_restored, compact.columns, schema.types)), schema=schema)
