"""Where rows go in an exchange, and the work of sending and gathering them. None of it needs Beam."""

import contextlib
import math
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwright.format import hashing, rows, uniform
from shardwright.transforms.operations import engine, steps
from shardwright.transforms.operations.engine import Columns, Passed
from shardwright.transforms.operations.parking import Parked
from shardwright.transforms.operations.spool import Spool, Spooled

PARTITION_ROWS = 100_000  # about 50 MB of rows: what one worker holds at a time
# The most pieces that a table is cut into. Further destinations share them, or P partitions would send P² pieces.
FAN_OUT = 256
_SMALL_ROWS = 2**13  # a longer table is worth a file and a call of its own

Routed = tuple[pa.Table, NDArray[np.int64]]  # a table, and the destination of each row
Piece = tuple[int, int, bytes]  # of a table: which input of a `Join` it is from, its length, and its encoding
RowHash = Callable[[pa.Table], hashing.Hashes]


class Route(NamedTuple):
    function: Callable[..., Routed]
    args: tuple[Any, ...]


def by_column(name: str) -> Route:
    """To the destination whose number a column holds."""
    return Route(_by_column, (name,))


def by_hash(row_hash: RowHash, count: int | None = None) -> Route:
    """To one of `count` equal ranges of a hash. By default the table's `partition_count` says how many."""
    return Route(_by_hash, (row_hash, count))


def _by_column(table: pa.Table, name: str) -> Routed:
    return table, rows.array(table[name])


def _by_hash(table: pa.Table, row_hash: RowHash, count: int | None) -> Routed:
    count = count or table["partition_count"][0].as_py()
    destinations = hashing.part_of(row_hash(table), count) if count > 1 else np.zeros(len(table), np.int64)
    return rows.put(table, partition_count=count), destinations


def partition_count(row_counts: Iterable[int], at_least: int = 0) -> int:
    """One, or an even number: cores come in pairs, and an odd partition would leave one idle in every step."""
    needed = math.ceil(max(sum(row_counts), at_least) / PARTITION_ROWS)
    return needed + needed % 2 if needed > 1 else 1


def counted(table: pa.Table, count: int, *_: object) -> pa.Table:
    """The table with the number of partitions that `by_hash` is to make of it. Further side inputs are only awaited."""
    return rows.put(table, partition_count=count)


def counting(element: Any, function: Callable[..., Iterable[pa.Table]], count: int, *args: Any) -> Iterator[pa.Table]:
    """The tables of `function(element, *args)`, each `counted`."""
    return (counted(table, count) for table in function(element, *args))


def is_full(held: list[Passed]) -> bool:
    """Small tables are collected before they are sent or stored, since each costs a schema."""
    # A partition is seldom quite full, so waiting for PARTITION_ROWS would mean holding two of them.
    return sum(map(len, held)) >= 0.75 * PARTITION_ROWS or len(held) >= 256


def _cut(table: pa.Table, numbers: NDArray[np.int64]) -> Iterator[tuple[int, pa.Table]]:
    if (numbers == numbers[0]).all():
        yield int(numbers[0]), table
        return
    order = np.argsort(numbers.astype(np.min_scalar_type(numbers.max())), kind="stable")  # a radix sort, up to 16 bits
    members = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
    yield from zip((int(numbers[some[0]]) for some in members), uniform.take_each(table, members), strict=True)


def _joined(tables: list[pa.Table]) -> pa.Table:
    """A lone table stays the same object, by which the spool knows that it need not be written again."""
    return pa.concat_tables(tables) if len(tables) > 1 else tables[0]


def together(tables: list[Passed]) -> Iterator[Passed]:
    """Those that are small as one table."""
    yield from (table for table in tables if len(table) >= _SMALL_ROWS)
    if small := [steps.loaded(table) for table in tables if len(table) < _SMALL_ROWS]:
        yield _joined(small)


def _routed(table: Passed, route: Route) -> pa.Table:
    routed, destinations = route.function(steps.loaded(table), *route.args)
    column = pa.chunked_array([destinations.astype(np.int64)])
    is_marked = "partition" in routed.column_names and routed["partition"].equals(column)
    return routed if is_marked else rows.put(routed, partition=column)


def scatter(tables: list[Passed], route: Route, side: int) -> Iterator[tuple[int, Piece]]:
    """Cuts tables into pieces, in which the column `partition` is each row's destination."""
    table = _joined([_routed(table, route) for table in tables])
    for key, piece in _cut(table, rows.array(table["partition"]) % FAN_OUT) if len(table) else ():
        yield key, (side, len(piece), engine.current().encode(piece))


def scatter_each(
    element: Any, function: Callable[..., Iterable[pa.Table]], route: Route, side: int, *args: Any
) -> Iterator[tuple[int, Piece]]:
    """`scatter` for each table of `function(element, *args)`."""
    for table in function(element, *args):
        yield from scatter([table], route, side) if len(table) else ()


def _collected(pieces: Iterable[Piece], sides: int) -> Iterator[tuple[int, pa.Table]]:
    held: list[list[pa.Table]] = [[] for _ in range(sides)]
    for side, _, data in pieces:
        held[side].append(steps.loaded(engine.current().decode(data)))
        if is_full(held[side]):
            yield side, _joined(held[side])
            held[side] = []
    yield from ((side, _joined(tables)) for side, tables in enumerate(held) if tables)


def _contiguous(table: pa.Table) -> pa.Table:
    return table.combine_chunks() if any(column.num_chunks > 1 for column in table.columns) else table


def gather(
    group: tuple[int, Iterable[Piece]], sides: int, function: Callable[..., Any] | None, *args: Any
) -> Iterator[Any]:
    """One key's destinations in turn. Where it has several, all but the first wait in a spool."""
    found = defaultdict[int, list[list[Passed]]](lambda: [[] for _ in range(sides)])
    with contextlib.ExitStack() as stack:
        waiting = None

        def partition(pieces: list[Passed]) -> pa.Table | None:
            tables = [waiting.get(each) if waiting and isinstance(each, Spooled) else each for each in pieces]
            pieces.clear()  # or they would stay in memory beside the partition
            return _contiguous(_joined(tables)) if tables else None

        for side, table in _collected(group[1], sides):
            for destination, piece in _cut(table, rows.array(table["partition"])):
                if destination != next(iter(found), destination):
                    waiting = waiting or stack.enter_context(Spool.new())
                    piece = waiting.put(piece)
                found[destination][side].append(piece)
        table = piece = None
        for inputs in found.values():
            tables = list(map(partition, inputs))
            yield function(*tables, *args) if function else tables[0]


def summarise(partition: pa.Table, function: Callable[..., pa.Table], count: int | None, *args: Any) -> pa.Table:
    (own,) = rows.conform(partition[:1], rows.PARTITION).to_pylist()
    count = count or own["partition_count"] or 1
    return rows.put(function(partition, *args), origin=own["partition"], partition_count=count)


def amend(
    row: pa.Table,
    summary: pa.Table | None,
    function: Callable[..., pa.Table],
    columns: Columns,
    only_summarised: bool,
    *args: Any,
) -> Parked:
    parked: Parked = pickle.loads(row["parked"][0].as_py())
    if only_summarised and summary is None:
        return parked
    table = parked.load(columns)
    return parked.amend(table, function(table, summary, *args))
