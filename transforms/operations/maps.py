"""`Apply` and `Generate`: Beam's Map and FlatMap, with five additions.

- The output is `Rows` unless another type is named.
- Our own errors are recorded where the driver finds them.
- A `Parked` element is loaded first, whole or only its `columns`.
- The engine may call the function on several elements at once, in threads. So it must change nothing that it shares.
- With `pool=True` the engine may call it in another process. Such a function lives in a module that imports no Beam,
  returns no iterator, and has arguments that pickle cheaply.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from shardwright.stages.run import error_log
from shardwright.storage import outages
from shardwright.transforms.beam_internals import PlainDoFn
from shardwright.transforms.operations import engine
from shardwright.transforms.operations.coder import Rows
from shardwright.transforms.operations.parking import Parked

PCollections = Any  # a tuple of them. Beam logs a warning for each transform whose annotation says so
Columns = Collection[str] | None  # those of a parked table that a step reads; None for all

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


def _length(element: Any) -> int:
    if isinstance(element, Parked):
        return element.length
    return len(element) if isinstance(element, pa.Table) else 0


def _loaded(element: Any, columns: Columns) -> Any:
    return element.load(columns) if isinstance(element, Parked) else element


class _Call(PlainDoFn):
    """Has the engine call a function that gives an element's outputs."""

    def __init__(self, function: Callable[..., Iterable[Any]], columns: Columns, length: engine.Length) -> None:
        self._function, self._columns, self._length = function, columns, length
        self._run_folder = _RUN_FOLDER.get()
        self._buckets = outages.reached()

    def setup(self) -> None:
        outages.trust(self._buckets)
        self._calls = self._new_calls()

    def process(self, element: Any, window: Any = WINDOW, *args: Any) -> Iterator[Any]:
        with error_log.recording(self._run_folder):
            yield from self._add(element, *args)

    def finish_bundle(self) -> Iterator[Any]:
        with error_log.recording(self._run_folder):
            yield from map(GlobalWindows.windowed_value, self._calls.finish())

    def _new_calls(self) -> engine.Calls:
        return engine.current().table_calls(self._length)

    def _add(self, element: Any, *args: Any) -> Iterator[Any]:
        return self._calls.add(self._outputs, element, *args)

    def _outputs(self, element: Any, *args: Any) -> Iterable[Any]:
        return self._function(_loaded(element, self._columns), *args)


class _CallInPool(_Call):
    def _new_calls(self) -> engine.Calls:
        return engine.current().pixel_calls()

    def _add(self, element: Any, *args: Any) -> Iterator[Any]:
        # The table is loaded here, since another process may have no way to reach it.
        return self._calls.add(self._function, _loaded(element, self._columns), *args)


class _Amend(_Call):
    def _outputs(self, element: Parked, *args: Any) -> Iterable[Parked]:
        table = element.load(self._columns)
        return [element.amend(table, self._function(table, *args))]


def _par_do(call: _Call, function: Callable[..., Any], args: tuple[Any, ...], output: Any) -> Any:
    transform = beam.ParDo(call, *args).with_output_types(output)
    transform.label = function.__name__.strip("_")
    return transform


def Apply(
    function: Callable[..., Any], *args: Any, output: Any = Rows, pool: bool = False, columns: Columns = None
) -> Any:
    """`function(element, *args)` for each element. Arguments may be side inputs, unless the elements are tables."""
    kind = _CallInPool if pool else _Call
    return _par_do(kind(functools.partial(engine.one_output, function), columns, _length), function, args, output)


def Generate(
    function: Callable[..., Any],
    *args: Any,
    output: Any = Rows,
    pool: bool = False,
    columns: Columns = None,
    length: engine.Length = _length,
) -> Any:
    """All that `function(element, *args)` yields for each element. `length` counts the rows of one that is no table."""
    kind = _CallInPool if pool else _Call
    return _par_do(kind(function, columns, length), function, args, output)


def Amend(function: Callable[..., pa.Table], *args: Any, columns: Columns = None) -> Any:
    """`Apply` from parked tables to parked tables, for a function that sets columns and leaves the rows in place."""
    return _par_do(_Amend(function, columns, _length), function, args, Parked)


class _Report(PlainDoFn):
    """It is not an `Apply`, which may run in other threads: a progress display is for one."""

    def __init__(self, stage: str, count: Callable[[Any], int]) -> None:
        self._stage, self._count = stage, count

    def process(self, element: Any) -> None:
        engine.current().report(self._stage, self._count(element))


def report(elements: beam.PCollection, stage: str, count: Callable[[Any], int] = len, label: str = "Report") -> None:
    """Tells the engine when these elements have passed `stage`."""
    _ = elements | f"{label} {stage}" >> beam.ParDo(_Report(stage, count))
