"""Moving rows between workers, a table at a time.

A partition is the one table, never empty, that an exchange makes of all rows sent to one destination. It has the
constant columns of `rows.PARTITION`. No result may depend on the order of its rows, nor on the number of partitions.

No step gathers a whole class, or all copies of an image. Where a partition needs to know about the others, it sends a
summary, with a row for each class or image, and gets those rows back completed:

    summaries = partitions | Summarise(count) | Repartition(by_hash(class_hash))
    partitions = (partitions, summaries | Apply(complete)) | JoinBack(apply)

No step that takes tables has a side input. Tables that need one are parked first (see parking.py), and then `JoinBack`
too moves only their names.
"""

import contextlib
import functools
import itertools
import math
import pickle
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows
from numpy.typing import NDArray

from shardwright.format import hashing, rows
from shardwright.transforms.beam_internals import PlainDoFn
from shardwright.transforms.operations import engine
from shardwright.transforms.operations.coder import Rows
from shardwright.transforms.operations.maps import Apply, Columns, Generate, PCollections
from shardwright.transforms.operations.parking import Parked, park
from shardwright.transforms.operations.spool import Spool

PARTITION_ROWS = 100_000  # about 50 MB of rows: what one worker holds at a time
# The most pieces that a table is cut into. Further destinations share them, or P partitions would send P² pieces.
FAN_OUT = 256
MERGERS = 16  # the workers that merge the elements of a `Reduce` before one reads them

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
    return max(1, math.ceil(max(sum(row_counts), at_least) / PARTITION_ROWS))


def _is_full(held: list[pa.Table]) -> bool:
    """Small tables are collected before they are sent or stored, since each costs a schema."""
    # A partition is seldom quite full, so waiting for PARTITION_ROWS would mean holding two of them.
    return sum(map(len, held)) >= 0.75 * PARTITION_ROWS or len(held) >= 256


def _cut(table: pa.Table, numbers: NDArray[np.int64]) -> Iterator[tuple[int, pa.Table]]:
    if (numbers == numbers[0]).all():
        yield int(numbers[0]), table
        return
    order = np.argsort(numbers.astype(np.min_scalar_type(numbers.max())), kind="stable")  # a radix sort, up to 16 bits
    table = table.combine_chunks()  # once here, not again in every `take`
    for members in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        yield int(numbers[members[0]]), table.take(members)


def _total_length(tables: list[pa.Table]) -> int:
    return sum(map(len, tables))


class _Collect(PlainDoFn):
    """Joins the small tables of a bundle, and drops empty ones."""

    def start_bundle(self) -> None:
        self._calls = engine.current().table_calls(_total_length, most_outputs=FAN_OUT)
        self._held: list[pa.Table] = []

    def process(self, table: Any) -> Iterator[Any]:
        if len(table):
            self._held.append(table)
        if _is_full(self._held):
            yield from self._flush()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._flush())
        yield from map(GlobalWindows.windowed_value, self._calls.finish())

    def _flush(self) -> Iterator[Any]:
        held, self._held = self._held, []
        if held:
            yield from self._calls.add(self._leaving, held)

    def _leaving(self, tables: list[pa.Table]) -> Iterator[Any]:
        yield pa.concat_tables(tables)


class _Scatter(_Collect):
    """Cuts tables into pieces, in which the column `partition` is each row's destination."""

    def __init__(self, route: Route, side: int) -> None:
        self._route, self._side = route, side

    def _routed(self, table: pa.Table) -> pa.Table:
        table, destinations = self._route.function(table, *self._route.args)
        return rows.put(table, partition=destinations.astype(np.int64))

    def _leaving(self, tables: list[pa.Table]) -> Iterator[tuple[int, Piece]]:
        table = pa.concat_tables(map(self._routed, tables))
        for key, piece in _cut(table, rows.array(table["partition"]) % FAN_OUT):
            yield key, (self._side, len(piece), engine.current().encode(piece))


def _group_length(group: tuple[int, Iterable[Piece]]) -> int:
    _, pieces = group
    return sum(length for _, length, _ in pieces)


def _collected(pieces: Iterable[Piece], sides: int) -> Iterator[tuple[int, pa.Table]]:
    held: list[list[pa.Table]] = [[] for _ in range(sides)]
    for side, _, data in pieces:
        held[side].append(engine.current().decode(data, last=True))
        if _is_full(held[side]):
            yield side, pa.concat_tables(held[side])
            held[side] = []
    yield from ((side, pa.concat_tables(tables)) for side, tables in enumerate(held) if tables)


def _gather(
    group: tuple[int, Iterable[Piece]], sides: int, function: Callable[..., Any] | None, *args: Any
) -> Iterator[Any]:
    """One key's destinations in turn. Where there are many, the others wait in a spool."""
    found = defaultdict[int, list[list[int]]](lambda: [[] for _ in range(sides)])
    with contextlib.closing(Spool()) as waiting:
        for side, table in _collected(group[1], sides):
            for destination, piece in _cut(table, rows.array(table["partition"])):
                found[destination][side].append(waiting.put(piece))
        table = piece = None  # or they would stay in memory beside the partition
        for numbers in found.values():
            tables = [pa.concat_tables(map(waiting.pop, side)).combine_chunks() if side else None for side in numbers]
            yield function(*tables, *args) if function else tables[0]


class Join(beam.PTransform):
    """Sends each input by its own route, and gives `function(*partitions, *args)` for each destination.

    An input that sent nothing to a destination is None there.
    """

    def __init__(
        self, routes: Sequence[Route], function: Callable[..., Any] | None, *args: Any, output: Any = Rows
    ) -> None:
        self._routes, self._args, self._output = routes, (function, *args), output

    def expand(self, inputs: PCollections) -> beam.PCollection:
        sent = [
            tables | f"Scatter {side}" >> beam.ParDo(_Scatter(route, side)).with_output_types(tuple[int, Piece])
            for side, (tables, route) in enumerate(zip(inputs, self._routes, strict=True))
        ]
        pieces = sent | beam.Flatten() if len(sent) > 1 else sent[0]
        gather = Generate(_gather, len(sent), *self._args, output=self._output, length=_group_length)
        return pieces | beam.GroupByKey() | gather


def Park(folder: str) -> Any:
    """Each table to a `Parked` in this folder."""
    return Apply(park, folder, output=Parked)


class ParkTogether(beam.PTransform):
    """Small tables to fewer `Parked`, none of them empty."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        return tables | beam.ParDo(_Collect()).with_output_types(Rows) | Park(self._folder)


class Repartition(beam.PTransform):
    """A partition for each destination of a route."""

    def __init__(self, route: Route) -> None:
        self._route = route

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        return (tables,) | Join([self._route], None)


def _summarise(partition: pa.Table, function: Callable[..., pa.Table], count: int | None, *args: Any) -> pa.Table:
    (own,) = rows.conform(partition[:1], rows.PARTITION).to_pylist()
    count = count or own["partition_count"] or 1
    return rows.put(function(partition, *args), origin=own["partition"], partition_count=count)


def Summarise(function: Callable[..., pa.Table], *args: Any, columns: Columns = None, count: Any = None) -> Any:
    """`function(partition, *args)`, with the column `origin`, by which `JoinBack` finds that partition again.

    `by_hash` makes as many partitions of the summaries as there were, or else `count`, which may be a side input.
    """
    if columns:
        columns = (*columns, *rows.PARTITION.names)
    return function.__name__ >> Apply(_summarise, function, count, *args, columns=columns)


def counted(table: pa.Table, count: int) -> pa.Table:
    """The table with the number of partitions that `by_hash` is to make of it."""
    return rows.put(table, partition_count=count)


class _AsRow(PlainDoFn):
    """Makes a `Parked` a row that a `Join` can route. It is not an `Apply`, which would load the table."""

    def process(self, parked: Any) -> Iterator[Any]:
        yield pa.table({"partition": [parked.partition], "parked": [pickle.dumps(parked)]})


def _amend(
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


class JoinBack(beam.PTransform):
    """(partitions, completed summaries) to `function(partition, its summary rows or None, *args)`.

    Parked partitions are amended where they lie, as by `Amend`. With `only_summarised`, one of them that has no
    summary rows is not even loaded.
    """

    def __init__(
        self, function: Callable[..., pa.Table], *args: Any, columns: Columns = None, only_summarised: bool = False
    ) -> None:
        super().__init__(function.__name__)
        self._function, self._args, self._columns, self._only_summarised = function, args, columns, only_summarised

    def expand(self, inputs: PCollections) -> beam.PCollection:
        partitions, summaries = inputs
        routes = [by_column("partition"), by_column("origin")]
        if partitions.element_type is not Parked:
            return inputs | Join(routes, self._function, *self._args)
        names = partitions | "Names" >> beam.ParDo(_AsRow()).with_output_types(Rows)
        how = self._function, self._columns, self._only_summarised
        return (names, summaries) | Join(routes, _amend, *how, *self._args, output=Parked)


class _KeyInTurn(PlainDoFn):
    """Gives the elements each of `count` keys in turn. Every worker starts at a random one."""

    def __init__(self, count: int) -> None:
        self._count = count

    def setup(self) -> None:
        self._numbers = itertools.count(secrets.randbelow(self._count))

    def process(self, element: Any) -> Iterator[Any]:
        yield next(self._numbers) % self._count, element


def _in_groups(elements: beam.PCollection, count: int) -> beam.PCollection:
    pair = beam.typehints.Tuple[int, elements.element_type]
    return elements | "Key" >> beam.ParDo(_KeyInTurn(count)).with_output_types(pair) | beam.GroupByKey()


def _merge(group: tuple[int, Iterable[Any]], merge: Callable[[Iterable[Any]], Any]) -> Any:
    """Two at a time, so that a worker never holds its whole group."""
    _, elements = group
    return functools.reduce(lambda merged, element: merge([merged, element]), elements)


class Merge(beam.PTransform):
    """Many summaries to at most MERGERS, so that a side input of them does not grow with the dataset."""

    def __init__(self, merge: Callable[[Iterable[Any]], Any]) -> None:
        self._merge = merge

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return _in_groups(elements, MERGERS) | Apply(_merge, self._merge, output=elements.element_type)


def _reduce(_: bytes, elements: Iterable[Any], function: Callable[..., Any], *args: Any) -> Any:
    return function(elements, *args)


class Reduce(beam.PTransform):
    """One element, `function(elements, *args)`, from small ones, which `merge` may have joined on the way."""

    def __init__(
        self, function: Callable[..., Any], *args: Any, merge: Callable[[Iterable[Any]], Any] | None = None, output: Any
    ) -> None:
        super().__init__(function.__name__)
        self._args, self._merge, self._output = (function, *args), merge, output

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        once = elements.pipeline | beam.Impulse()
        merged = elements | Merge(self._merge) if self._merge else elements
        return once | Apply(_reduce, beam.pvalue.AsIter(merged), *self._args, output=self._output)


def _ungroup(group: tuple[int, Iterable[Any]]) -> Iterable[Any]:
    _, elements = group
    return elements


class _Reshuffle(beam.Reshuffle):
    """A runner that knows Beam's Reshuffle puts its own in place of this one too, and any other runs these steps.

    Beam's own steps also carry windows and timestamps, which we have none of, and take longer to set up.
    """

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return _in_groups(elements, 2**32) | Generate(_ungroup, output=elements.element_type)


def redistribute(elements: beam.PCollection, label: str = "Redistribute") -> beam.PCollection:
    """Deals the elements out evenly, which neither a fan-out nor the hashing of a few keys does."""
    return elements | label >> _Reshuffle().with_output_types(elements.element_type)
