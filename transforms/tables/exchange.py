"""Moving rows between workers, a table at a time.

After a `Regroup` each table is one partition, and says so in the constant columns `part` and `parts`.
No result may depend on the order of a table's rows, nor on the number of partitions.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows
from numpy.typing import NDArray

from shardwright.format import hashing, rows
from shardwright.pipelines.running import pool
from shardwright.transforms.tables import WINDOW, PlainDoFn, Rows, Several, Step

PARTITION_ROWS = 100_000  # about 50 MB of rows: what one worker holds at a time

Route = Callable[..., tuple[pa.Table, NDArray[np.int64]]]  # a table, and where each row goes
Topic = Callable[[pa.Table], hashing.Hashes]


class _Scatter(PlainDoFn):
    """Collects small tables before it cuts them up, since each piece costs a schema."""

    def __init__(self, route: Route, side: int) -> None:
        self._route, self._side = route, side

    def start_bundle(self) -> None:
        self._held: list[tuple[pa.Table, NDArray[np.int64]]] = []
        self._count = 0

    def process(self, table: Any, window: Any = WINDOW, *args: Any) -> Iterator[Any]:
        self._held.append(self._route(table, *args))
        self._count += len(table)
        if self._count >= 0.75 * PARTITION_ROWS or len(self._held) >= 256:  # a partition is seldom quite full
            yield from self._pieces()

    def finish_bundle(self) -> Iterator[Any]:
        for piece in self._pieces():
            yield GlobalWindows.windowed_value(piece)

    def _pieces(self) -> Iterator[tuple[int, tuple[int, pa.Table]]]:
        held = self._held
        self.start_bundle()
        if held:
            table = pa.concat_tables(table for table, _ in held)
            targets = np.concatenate([targets for _, targets in held])
            order = np.argsort(targets, kind="stable")
            names, starts = np.unique(targets[order], return_index=True)
            table = table if len(names) == 1 else table.combine_chunks()  # or each take would do it again
            for target, members in zip(names.tolist(), np.split(order, starts[1:]), strict=False):
                yield target, (self._side, table if len(names) == 1 else table.take(members))


def _gather(group: tuple[int, Iterable[tuple[int, pa.Table]]], sides: int, meet: Callable[..., Any], *args: Any) -> Any:
    part, pieces = group
    found: list[list[pa.Table]] = [[] for _ in range(sides)]
    for side, table in pieces:
        found[side].append(table)
    tables = [rows.put(pa.concat_tables(side).combine_chunks(), part=part) if side else None for side in found]
    return meet(*tables, *args)


class Meet(beam.PTransform):
    """Sends each of several inputs by a route of its own, and calls `meet(*tables, *args)` for each destination.

    A route is (function, *args). An input that sent nothing to a destination is None there.
    """

    def __init__(self, routes: list[tuple[Any, ...]], meet: Callable[..., Any], *args: Any) -> None:
        self._routes, self._meet, self._args = routes, meet, args

    def expand(self, inputs: Several) -> beam.PCollection:
        piece = tuple[int, tuple[int, Rows]]
        sent = [
            tables | f"Scatter {side}" >> beam.ParDo(_Scatter(route, side), *args).with_output_types(piece)
            for side, (tables, (route, *args)) in enumerate(zip(inputs, self._routes, strict=True))
        ]
        pieces = sent | beam.Flatten() if len(sent) > 1 else sent[0]
        return pieces | beam.GroupByKey() | Step(_gather, len(sent), self._meet, *self._args)


def by_column(table: pa.Table, name: str) -> tuple[pa.Table, NDArray[np.int64]]:
    """The route to the destination that a column names."""
    return table, rows.array(table[name])


def by_topic(table: pa.Table, topic: Topic, parts: int | None = None) -> tuple[pa.Table, NDArray[np.int64]]:
    """The route to one of `parts` ranges of a hash: by default, as many as the table's own PCollection has."""
    parts = parts or table["parts"][0].as_py()
    targets = hashing.part_of(topic(table), parts) if parts > 1 else np.zeros(len(table), np.int64)
    return rows.put(table, parts=parts), targets


def _alone(table: pa.Table) -> pa.Table:
    return table


class Regroup(beam.PTransform):
    """Brings together the rows that a route sends to the same place: `Regroup(by_topic, function)`."""

    def __init__(self, route: Route, *args: Any) -> None:
        self._route = (route, *args)

    def expand(self, tables: beam.PCollection) -> beam.PCollection:
        return (tables,) | Meet([self._route], _alone)


class Spread(beam.PTransform):
    """Hands the elements of a fan-out to all workers. A local build has only one that runs Steps."""

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return elements if pool.current() else elements | beam.Reshuffle()


def _total(
    _: bytes, parts: Iterable[Any], merge: Callable[..., Any], then: Callable[..., Any] | None, *args: Any
) -> Any:
    merged = merge(parts)
    return [then(merged, *args) if then else merged]


class Total(beam.PTransform):
    """One element, `then(merge(elements), *args)`, from a small summary of each table. `merge` gets a stream.

    It costs one stage, where CombineGlobally costs three.
    """

    def __init__(
        self, merge: Callable[..., Any], then: Callable[..., Any] | None = None, *args: Any, output: Any = object
    ) -> None:
        self._args, self._output = (merge, then, *args), output

    def expand(self, summaries: beam.PCollection) -> beam.PCollection:
        once = summaries.pipeline | beam.Impulse()
        return once | Step(_total, beam.pvalue.AsIter(summaries), *self._args, output=self._output)


def partition_count(count: int, at_least: int = 0) -> int:
    return max(1, math.ceil(max(count, at_least) / PARTITION_ROWS))


def _question(table: pa.Table, ask: Callable[..., pa.Table], *args: Any) -> pa.Table:
    return rows.put(ask(table, *args), asker=table["part"][0].as_py(), parts=table["parts"][0].as_py())


def _reply(table: pa.Table, answers: pa.Table | None, apply: Callable[..., pa.Table], *args: Any) -> pa.Table:
    return apply(table, answers, *args)


class Consult(beam.PTransform):
    """Lets each partition learn about rows in the others, without gathering those rows anywhere.

    `ask(partition, *args)` sums a partition up by topic, so a picture that occurs a million times, or a class of
    millions, is one question a partition. `answer` is a transform over tables that hold all questions on their topics,
    and keeps their column `asker`. `apply(partition, answers, *args)` gets None if there were no answers.
    """

    def __init__(
        self,
        ask: Callable[..., pa.Table],
        topic: Topic,
        answer: beam.PTransform,
        apply: Callable[..., pa.Table],
        *args: Any,
    ) -> None:
        self._ask, self._topic, self._answer, self._apply, self._args = ask, topic, answer, apply, args

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        questions = partitions | Step(_question, self._ask, *self._args) | Regroup(by_topic, self._topic)
        answers = questions | "Answer" >> self._answer
        routes = [(by_column, "part"), (by_column, "asker")]
        return (partitions, answers) | Meet(routes, _reply, self._apply, *self._args)
