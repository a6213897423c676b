"""Moving tables without their uniform columns.

Two thirds of a row's columns are usually null, or the same in every row. Arrow would copy, compress and store a slot or
an offset for each of their values, which takes longer than all the rest. So they are moved as one value.
"""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import pyarrow as pa

_LEAST_ROWS = 256  # a shorter table is moved sooner than it is looked through, or than LZ4 is set up for each column
# Uniform columns of these lengths are slices of one that is kept. A shorter one would be pickled with far too much.
_SHARED_ROWS = range(2**13, 2**17)
_SHARED_LETTERS = 12  # a value that is longer when written out seldom comes again, and would take much memory


def _is_uniform(column: pa.ChunkedArray) -> bool:
    if len(column) < _LEAST_ROWS:
        return False
    if column.null_count:
        return bool(column.null_count == len(column))
    # Arrow repeats a list no faster than it copies one, and takes -0.0 for equal to 0.0.
    is_plain = not (pa.types.is_nested(column.type) or pa.types.is_floating(column.type))
    return is_plain and bool(column[1:].equals(column[:-1]))


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _made(value: pa.Scalar, length: int) -> pa.Array:
    return pa.repeat(value, length) if value.is_valid else pa.nulls(length, value.type)


@functools.lru_cache(maxsize=48)
def _shared(kind: pa.DataType, value: object) -> pa.Array:
    return _made(pa.scalar(value, kind), _SHARED_ROWS.stop)


def _repeated(value: pa.Scalar, length: int) -> pa.Array:
    if length in _SHARED_ROWS and len(repr(plain := value.as_py())) <= _SHARED_LETTERS:
        return _shared(value.type, plain)[:length]
    return _made(value, length)


def take_each(table: pa.Table, selections: Iterable[Any]) -> Iterator[pa.Table]:
    """`table.take` for each array of indices, none of them null."""
    sources = [column[0] if _is_uniform(column) else _whole(column) for column in table.columns]
    for indices in map(pa.array, selections):
        columns = [_repeated(one, len(indices)) if isinstance(one, pa.Scalar) else one.take(indices) for one in sources]
        yield pa.Table.from_arrays(columns, schema=table.schema)


def take(table: pa.Table, indices: Any) -> pa.Table:
    return next(take_each(table, [indices]))


def _fold(column: pa.ChunkedArray) -> pa.Array:
    """A uniform column as a single run of its value, and any other in one piece."""
    if _is_uniform(column):
        return pa.RunEndEncodedArray.from_arrays([len(column)], _repeated(column[0], 1))
    return _whole(column)


def _unfold(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return _repeated(column.chunk(0).values[0], len(column)) if pa.types.is_run_end_encoded(column.type) else column


def _with_each(table: pa.Table, change: Callable[[pa.ChunkedArray], Any]) -> pa.Table:
    columns = list(map(change, table.columns))
    fields = [field.with_type(column.type) for field, column in zip(table.schema, columns, strict=True)]
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, table.schema.metadata)) if columns else table


def encode(table: pa.Table) -> pa.Buffer:
    """For a file that only this build reads. Each column is compressed by itself, so that it can be read alone."""
    is_long = len(table) >= _LEAST_ROWS
    folded = _with_each(table, _fold) if is_long else table.combine_chunks()
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4" if is_long else None, use_threads=False)
    with pa.ipc.new_stream(sink, folded.schema, options=options) as writer:
        writer.write_table(folded)
    return sink.getvalue()


def column_names(data: pa.Buffer) -> list[str]:
    return list(pa.ipc.open_stream(data).schema.names)


def decode(data: pa.Buffer | bytes, columns: Collection[str] | None = None) -> pa.Table:
    """What `encode` was given, or those of the named columns that it has."""
    wanted = None if columns is None else [at for at, name in enumerate(column_names(data)) if name in columns]
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=wanted)
    table = pa.ipc.open_stream(data, options=options).read_all()
    if wanted == []:  # to Arrow, no fields mean all
        return table.select([])
    return _with_each(table, _unfold) if len(table) >= _LEAST_ROWS else table
