"""The engine: all that differs between a build on this machine and one on a cluster.

Both get the same graph. When a step runs, it asks the current engine where a table waits, who makes a call, and who is
told of progress. The cluster's engine is here, and the local one in pipelines/running/local.py. Neither imports Beam,
so that a local build's worker processes can start while it loads.
"""

import abc
import threading
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import pyarrow as pa

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.transforms.operations import wire
from shardwright.transforms.operations.spool import Spooled

Progress = Callable[[str, int], None]  # a stage's name, and how many more inputs it has finished
Place = Any  # where a stored column lies. Only the engine that stored it knows what that means
Length = Callable[[Any], int]  # of an element: how many rows a call works on
Columns = Collection[str] | None  # those of a table that a step reads; None for all
# A table between two steps. Only its length is known until the engine has opened it.
Passed: TypeAlias = pa.Table | Spooled


class Calls:
    """Makes the calls of one step, each of which gives any number of outputs.

    This class makes each call at once. A subclass may give the outputs later in the bundle, and in any order.
    """

    def add(self, function: Callable[..., Iterable[Any]], element: Any, *args: Any) -> Iterator[Any]:
        """What is ready of the outputs of `function(element, *args)`, and of earlier calls."""
        yield from function(element, *args)

    def finish(self) -> Iterator[Any]:
        """The remaining outputs."""
        yield from ()


class Engine(abc.ABC):
    cores: int | None  # that one step may keep busy. None where the runner shares a machine out
    least_chunks: int  # that decoding is cut into, however few the source has

    @abc.abstractmethod
    def encode(self, table: Passed) -> bytes:
        """The bytes that stand for a table between two steps."""

    @abc.abstractmethod
    def decode(self, data: bytes) -> Passed: ...

    @abc.abstractmethod
    def open(self, table: Passed, columns: Columns = None) -> pa.Table:
        """With at least those of these columns that it has."""

    @abc.abstractmethod
    def store(self, table: Passed, folder: str) -> dict[str, Place]:
        """Keeps each column until the build ends. `folder` is for any files that this takes."""

    @abc.abstractmethod
    def load(self, places: Mapping[str, Place], folder: str) -> pa.Table: ...

    @abc.abstractmethod
    def calls(self, length: Length) -> Calls:
        """For work that gives all of its outputs soon. Functions, arguments and results may be pickled."""

    @abc.abstractmethod
    def stream_calls(self) -> Calls:
        """For reading streams, whose outputs hold images and so must be taken as they come."""

    @abc.abstractmethod
    def report(self, stage: str, count: int) -> None:
        """Shows that `count` more inputs have passed a stage."""


class ClusterEngine(Engine):
    """For any runner that spreads the work itself. Tables travel as compressed bytes, and wait in staging files."""

    cores = None
    least_chunks = 32  # not more, since each piece of a gzipped container is inflated from its start

    def encode(self, table: Passed) -> bytes:
        return wire.encode(table)

    def decode(self, data: bytes) -> Passed:
        return wire.decode(data)

    def open(self, table: Passed, columns: Columns = None) -> pa.Table:
        return table

    def store(self, table: Passed, folder: str) -> dict[str, Place]:
        file = f"{uuid.uuid4().hex}.bin"  # of this attempt alone: a bundle may run twice
        places, data, whole = {}, bytearray(), self.open(table)
        for name in whole.column_names:
            encoded = wire.encode(whole.select([name]))
            places[name] = file, len(data), len(encoded)
            data += encoded
        if places:
            storage.write(storage.join(folder, file), bytes(data), durable=False)
        return places

    def load(self, places: Mapping[str, Place], folder: str) -> pa.Table:
        ranges = [(storage.join(folder, file), start, size) for file, start, size in places.values()]
        found = storage.read_ranges(ranges)
        if any(len(data) < size for data, (_, _, size) in zip(found, ranges, strict=True)):
            raise BuildFailure(f"A staging file under {folder} was removed or cut short. Build again.")
        return pa.table({name: wire.decode(data)[name] for name, data in zip(places, found, strict=True)})

    def calls(self, length: Length) -> Calls:
        return Calls()

    def stream_calls(self) -> Calls:
        return Calls()

    def report(self, stage: str, count: int) -> None:
        """The runner's own pages show a cluster's progress."""


class _Thread(threading.local):
    engine: Engine = ClusterEngine()


# Beam's embedded worker runs every step in the thread that started the job, so each thread has its own engine.
_thread = _Thread()


def current() -> Engine:
    return _thread.engine


def use(engine: Engine) -> None:
    """Makes it the engine of this thread."""
    _thread.engine = engine
