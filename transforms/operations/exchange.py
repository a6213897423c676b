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

import functools
import itertools
import pickle
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from shardwright.format import rows
from shardwright.transforms.beam_internals import PlainDoFn
from shardwright.transforms.operations import engine, routing, steps
from shardwright.transforms.operations.coder import Rows
from shardwright.transforms.operations.engine import Columns, Passed
from shardwright.transforms.operations.maps import Apply, Forward, Generate, PCollections
from shardwright.transforms.operations.parking import Parked, park
from shardwright.transforms.operations.routing import Piece, Route, by_column

MERGERS = 16  # the workers that merge the elements of a `Reduce` before one reads them


def _total_length(tables: list[Passed]) -> int:
    return sum(map(len, tables))


class _Collect(PlainDoFn):
    """Gives `function(tables, *args)` the small tables of a bundle together, and no empty one."""

    def __init__(self, function: Callable[..., Iterator[Any]], *args: Any) -> None:
        self._function, self._args = function, args

    def start_bundle(self) -> None:
        self._calls = engine.current().calls(_total_length)
        self._held: list[Passed] = []

    def process(self, table: Any) -> Iterator[Any]:
        if len(table):
            self._held.append(table)
        if routing.is_full(self._held):
            yield from self._flush()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._flush())
        yield from map(GlobalWindows.windowed_value, self._calls.finish())

    def _flush(self) -> Iterator[Any]:
        held, self._held = self._held, []
        if held:
            yield from self._calls.add(self._function, held, *self._args)


def _group_length(group: tuple[int, Iterable[Piece]]) -> int:
    _, pieces = group
    return sum(length for _, length, _ in pieces)


def _scatter(route: Route, side: int) -> Any:
    return beam.ParDo(_Collect(routing.scatter, route, side)).with_output_types(tuple[int, Piece])


def Send(function: Callable[..., Iterable[pa.Table]], route: Route, *args: Any) -> Any:
    """`Generate` for large tables that go straight on to a `Join`, as its first input."""
    return function.__name__ >> Generate(routing.scatter_each, function, route, 0, *args, output=tuple[int, Piece])


class Join(beam.PTransform):
    """Sends each input by its own route, and gives `function(*partitions, *args)` for each destination.

    An input that sent nothing to a destination is None there. One that comes from `Send` has no route here.
    """

    def __init__(
        self,
        routes: Sequence[Route | None],
        function: Callable[..., Any] | None,
        *args: Any,
        output: Any = Rows,
        length: engine.Length = _group_length,
    ) -> None:
        self._routes, self._args, self._output, self._length = routes, (function, *args), output, length

    def expand(self, inputs: PCollections) -> beam.PCollection:
        sent = [
            tables | f"Scatter {side}" >> _scatter(route, side) if route else tables
            for side, (tables, route) in enumerate(zip(inputs, self._routes, strict=True))
        ]
        pieces = sent | beam.Flatten() if len(sent) > 1 else sent[0]
        gather = Generate(routing.gather, len(sent), *self._args, output=self._output, length=self._length)
        return pieces | beam.GroupByKey() | gather


def Park(folder: str) -> Any:
    """Each table to a `Parked` in this folder."""
    return "park" >> Forward(lambda table: [park(table, folder)], output=Parked)


class ParkTogether(beam.PTransform):
    """Small tables to fewer `Parked`, none of them empty."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        return tables | beam.ParDo(_Collect(routing.together)).with_output_types(Rows) | Park(self._folder)


class Repartition(beam.PTransform):
    """A partition for each destination of a route."""

    def __init__(self, route: Route) -> None:
        self._route = route

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        return (tables,) | Join([self._route], None)


def Summarise(function: Callable[..., pa.Table], *args: Any, columns: Columns = None, count: Any = None) -> Any:
    """`function(partition, *args)`, with the column `origin`, by which `JoinBack` finds that partition again.

    `by_hash` makes as many partitions of the summaries as there were, or else `count`, which may be a side input.
    """
    if columns:
        columns = (*columns, *rows.PARTITION.names)
    return function.__name__ >> Apply(routing.summarise, function, count, *args, columns=columns)


class _AsRow(PlainDoFn):
    """Makes a `Parked` a row that a `Join` can route. It is not an `Apply`, which would load the table."""

    def process(self, parked: Any) -> Iterator[Any]:
        yield pa.table({"partition": [parked.partition], "length": [parked.length], "parked": [pickle.dumps(parked)]})


def _parked_length(group: tuple[int, Iterable[Piece]]) -> int:
    """The rows of the parked partitions that a group names."""
    names = (steps.loaded(engine.current().decode(data)) for side, _, data in group[1] if side == 0)
    return sum(sum(table["length"].to_pylist()) for table in names)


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
        return (names, summaries) | Join(routes, routing.amend, *how, *self._args, output=Parked, length=_parked_length)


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
    return functools.reduce(lambda merged, element: merge([merged, element]), map(steps.loaded, elements))


class Merge(beam.PTransform):
    """Many summaries to at most MERGERS, so that a side input of them does not grow with the dataset."""

    def __init__(self, merge: Callable[[Iterable[Any]], Any]) -> None:
        self._merge = merge

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return _in_groups(elements, MERGERS) | Apply(_merge, self._merge, output=elements.element_type)


@dataclass(frozen=True)
class _Loading:
    """The elements of a side input, each loaded when its turn comes."""

    elements: Iterable[Any]

    def __iter__(self) -> Iterator[Any]:
        return map(steps.loaded, self.elements)


def _reduce(_: bytes, elements: Iterable[Any], function: Callable[..., Any], *args: Any) -> Any:
    return function(_Loading(elements), *args)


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
        return _in_groups(elements, 2**32) | Forward(_ungroup, output=elements.element_type)


def redistribute(elements: beam.PCollection, label: str = "Redistribute") -> beam.PCollection:
    """Deals the elements out evenly, which neither a fan-out nor the hashing of a few keys does."""
    return elements | label >> _Reshuffle().with_output_types(elements.element_type)
