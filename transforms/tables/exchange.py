"""Moving rows between workers, a table at a time.

A partition is the one table, never empty, that an exchange makes of all rows sent to one destination. It has the
constant columns of `rows.PARTITION`. No result may depend on the order of its rows, nor on the number of partitions.

No step gathers a whole class, or all copies of an image. Where a partition needs to know about the others, it sends a
summary, with a row for each class or image, and gets those rows back completed:

    summaries = partitions | Summarise(count) | Repartition(by_hash(class_hash))
    partitions = (partitions, summaries | Map(complete)) | JoinBack(apply)
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows
from numpy.typing import NDArray

from shardwright.format import hashing, rows
from shardwright.transforms.beam_internals import PlainDoFn
from shardwright.transforms.tables import engine
from shardwright.transforms.tables.coder import Rows
from shardwright.transforms.tables.maps import WINDOW, Map, PCollections

PARTITION_ROWS = 100_000  # about 50 MB of rows: what one worker holds at a time

Routed = tuple[pa.Table, NDArray[np.int64]]  # a table, and the destination of each row
RowHash = Callable[[pa.Table], hashing.Hashes]


class Route(NamedTuple):
    function: Callable[..., Routed]
    args: tuple[Any, ...]  # which may be side inputs


def by_column(name: str) -> Route:
    """To the destination whose number a column holds."""
    return Route(_by_column, (name,))


def by_hash(row_hash: RowHash, count: Any = None) -> Route:
    """To one of `count` equal ranges of a hash. By default there are as many as the sender had partitions."""
    return Route(_by_hash, (row_hash, count))


def _by_column(table: pa.Table, name: str) -> Routed:
    return table, rows.array(table[name])


def _by_hash(table: pa.Table, row_hash: RowHash, count: int | None) -> Routed:
    count = count or table["partition_count"][0].as_py()
    destinations = hashing.part_of(row_hash(table), count) if count > 1 else np.zeros(len(table), np.int64)
    return rows.put(table, partition_count=count), destinations


def partition_count(row_counts: Iterable[int], at_least: int = 0) -> int:
    return max(1, math.ceil(max(sum(row_counts), at_least) / PARTITION_ROWS))


class _Scatter(PlainDoFn):
    """Cuts tables into a piece for each destination. It first collects small ones, since each piece costs a schema."""

    def __init__(self, route: Callable[..., Routed], side: int) -> None:
        self._route, self._side = route, side

    def start_bundle(self) -> None:
        self._held: list[Routed] = []
        self._count = 0

    def process(self, table: Any, window: Any = WINDOW, *args: Any) -> Iterator[Any]:
        if len(table):
            self._held.append(self._route(table, *args))
            self._count += len(table)
        # A partition is seldom quite full, so waiting for PARTITION_ROWS would mean holding two of them.
        if self._count >= 0.75 * PARTITION_ROWS or len(self._held) >= 256:
            yield from self._pieces()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._pieces())

    def _pieces(self) -> Iterator[tuple[int, tuple[int, pa.Table]]]:
        held = self._held
        self.start_bundle()
        if held:
            table = pa.concat_tables(table for table, _ in held)
            destinations = np.concatenate([destinations for _, destinations in held])
            order = np.argsort(destinations, kind="stable")
            numbers, starts = np.unique(destinations[order], return_index=True)
            table = table if len(numbers) == 1 else table.combine_chunks()  # once here, not again in every `take`
            for number, members in zip(numbers.tolist(), np.split(order, starts[1:]), strict=False):
                yield number, (self._side, table if len(numbers) == 1 else table.take(members))


def _gather(group: tuple[int, Iterable[Any]], sides: int, function: Callable[..., Any] | None, *args: Any) -> Any:
    number, pieces = group
    found: list[list[pa.Table]] = [[] for _ in range(sides)]
    for side, table in pieces:
        found[side].append(table)
    tables = [rows.put(pa.concat_tables(side).combine_chunks(), partition=number) if side else None for side in found]
    return function(*tables, *args) if function else tables[0]


class Join(beam.PTransform):
    """Sends each input by its own route, and gives `function(*partitions, *args)` for each destination.

    An input that sent nothing to a destination is None there.
    """

    def __init__(
        self, routes: Sequence[Route], function: Callable[..., Any] | None, *args: Any, output: Any = Rows
    ) -> None:
        self._routes, self._args, self._output = routes, (function, *args), output

    def expand(self, inputs: PCollections) -> beam.PCollection:
        piece = tuple[int, tuple[int, Rows]]
        sent = [
            tables | f"Scatter {side}" >> beam.ParDo(_Scatter(route, side), *args).with_output_types(piece)
            for side, (tables, (route, args)) in enumerate(zip(inputs, self._routes, strict=True))
        ]
        pieces = sent | beam.Flatten() if len(sent) > 1 else sent[0]
        return pieces | beam.GroupByKey() | Map(_gather, len(sent), *self._args, output=self._output)


class Repartition(beam.PTransform):
    """A partition for each destination of a route."""

    def __init__(self, route: Route) -> None:
        self._route = route

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        return (tables,) | Join([self._route], None)


def _summarise(partition: pa.Table, function: Callable[..., pa.Table], *args: Any) -> pa.Table:
    (own,) = rows.conform(partition[:1], rows.PARTITION).to_pylist()
    return rows.put(function(partition, *args), origin=own["partition"], partition_count=own["partition_count"] or 1)


def Summarise(function: Callable[..., pa.Table], *args: Any) -> Any:
    """`function(partition, *args)`, with the column `origin`, by which `JoinBack` finds that partition again."""
    return function.__name__ >> Map(_summarise, function, *args)


def JoinBack(function: Callable[..., pa.Table], *args: Any) -> Any:
    """(partitions, completed summaries) to `function(partition, its summary rows or None, *args)`."""
    return function.__name__ >> Join([by_column("partition"), by_column("origin")], function, *args)


def _reduce(_: bytes, elements: Iterable[Any], function: Callable[..., Any], *args: Any) -> Any:
    return function(elements, *args)


class Reduce(beam.PTransform):
    """One element, `function(elements, *args)`, from a stream of small ones: one stage to CombineGlobally's three."""

    def __init__(self, function: Callable[..., Any], *args: Any, output: Any) -> None:
        super().__init__(function.__name__)
        self._args, self._output = (function, *args), output

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        once = elements.pipeline | beam.Impulse()
        return once | Map(_reduce, beam.pvalue.AsIter(elements), *self._args, output=self._output)


def redistribute(elements: beam.PCollection) -> beam.PCollection:
    """Hands the elements of a fan-out to all workers. A local build has only one Beam worker, and skips this."""
    return elements if engine.current() else elements | beam.Reshuffle()
