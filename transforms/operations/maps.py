"""`Apply` and `Generate`: Beam's Map and FlatMap, with four additions.

- The output is `Rows` unless another type is named.
- Our own errors are recorded where the driver finds them.
- A table that waits, parked or in the spool, is loaded first: whole, or only its `columns`.
- The engine may call the function in another process: for a large table, and always with `pool=True`. So it lives in a
  module that imports no Beam, and has arguments that pickle cheaply.
"""

import contextlib
import contextvars
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from shardwright.stages.run import error_log
from shardwright.storage import outages
from shardwright.transforms.beam_internals import PlainDoFn
from shardwright.transforms.operations import engine, steps
from shardwright.transforms.operations.coder import Rows
from shardwright.transforms.operations.engine import Columns
from shardwright.transforms.operations.parking import Parked

PCollections = Any  # a tuple of them. Beam logs a warning for each transform whose annotation says so

# A `process` with arguments takes this parameter too, or Beam keeps its last element, a whole partition, for good.
WINDOW: Any = beam.DoFn.WindowParam

_RUN_FOLDER = contextvars.ContextVar[str | None]("run_folder", default=None)


@contextlib.contextmanager
def recording_errors(run_folder: str) -> Iterator[None]:
    """The maps that are made inside this block leave their errors in that folder."""
    token = _RUN_FOLDER.set(run_folder)
    try:
        yield
    finally:
        _RUN_FOLDER.reset(token)


class _Call(PlainDoFn):
    """Has the engine call a function that gives an element's outputs. Without a `length`, it reads a stream."""

    def __init__(self, function: Callable[..., Iterable[Any]], length: engine.Length | None) -> None:
        self._function, self._length = function, length
        self._run_folder = _RUN_FOLDER.get()
        self._buckets = outages.reached()

    def setup(self) -> None:
        outages.trust(self._buckets)
        self._calls = engine.current().calls(self._length) if self._length else engine.current().stream_calls()

    def process(self, element: Any, window: Any = WINDOW, *args: Any) -> Iterator[Any]:
        with error_log.recording(self._run_folder):
            yield from self._calls.add(self._function, element, *args)

    def finish_bundle(self) -> Iterator[Any]:
        with error_log.recording(self._run_folder):
            yield from map(GlobalWindows.windowed_value, self._calls.finish())


def _par_do(call: _Call, function: Callable[..., Any], args: tuple[Any, ...], output: Any) -> Any:
    transform = beam.ParDo(call, *args).with_output_types(output)
    transform.label = function.__name__.strip("_")
    return transform


def _endless(_: Any) -> int:
    return sys.maxsize


def _nothing(_: Any) -> int:
    return 0


def Apply(
    function: Callable[..., Any], *args: Any, output: Any = Rows, pool: bool = False, columns: Columns = None
) -> Any:
    """`function(element, *args)` for each element. Arguments may be side inputs, unless the elements are tables."""
    call = _Call(functools.partial(steps.apply, function, columns), _endless if pool else steps.length)
    return _par_do(call, function, args, output)


def Generate(
    function: Callable[..., Any],
    *args: Any,
    output: Any = Rows,
    pool: bool = False,
    columns: Columns = None,
    length: engine.Length = steps.length,
) -> Any:
    """All that `function(element, *args)` yields for each element. `length` counts the rows of one that is no table."""
    call = _Call(functools.partial(steps.generate, function, columns), _endless if pool else length)
    return _par_do(call, function, args, output)


def Amend(function: Callable[..., pa.Table], *args: Any, columns: Columns = None) -> Any:
    """`Apply` from parked tables to parked tables, for a function that sets columns and leaves the rows in place."""
    return _par_do(_Call(functools.partial(steps.amend, function, columns), steps.length), function, args, Parked)


def Forward(function: Callable[..., Iterable[Any]], *args: Any, output: Any = Rows) -> Any:
    """`Generate` for a function that only counts tables or passes them on, so that none is loaded."""
    return _par_do(_Call(function, _nothing), function, args, output)


def Member(position: int, output: Any = Rows) -> Any:
    """One member of each tuple."""
    return Forward(lambda members: [members[position]], output=output)


def Lengths() -> Any:
    """The number of rows in each table."""
    return "Lengths" >> Forward(lambda table: [steps.length(table)], output=int)


def Stream(function: Callable[..., Iterable[Any]], *args: Any, output: Any) -> Any:
    """`Forward` for a function that reads a stream, and yields more than memory holds. It may run in any thread."""
    return _par_do(_Call(function, None), function, args, output)


class _Report(PlainDoFn):
    def __init__(self, stage: str, count: Callable[[Any], int], columns: Columns) -> None:
        self._stage, self._count, self._columns = stage, count, columns

    def process(self, element: Any) -> None:
        counted = steps.loaded(element, self._columns) if self._columns else element
        engine.current().report(self._stage, self._count(counted))


def report(
    elements: beam.PCollection,
    stage: str,
    count: Callable[[Any], int] = len,
    label: str = "Report",
    columns: Columns = None,
) -> None:
    """Tells the engine when these elements have passed `stage`. A table is loaded only if `columns` are named."""
    _ = elements | f"{label} {stage}" >> beam.ParDo(_Report(stage, count, columns))
