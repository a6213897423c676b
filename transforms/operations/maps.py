"""`Apply` and `Generate`: Beam's Map and FlatMap, with five additions.

The output is `Rows` unless another type is named. Our own errors are recorded where the driver finds them. A `Parked`
element is loaded first, whole or only its `columns`. A local build calls the function on several large tables at once,
in threads, so it must change nothing that it shares. And with `pool=True` a local build calls it in its worker
processes: such a function lives in a module that imports no Beam, returns no iterator, and has arguments that pickle
cheaply.
"""

import concurrent.futures
import contextlib
import contextvars
from collections.abc import Callable, Collection, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from shardwright.errors import BuildFailure
from shardwright.stages.run import error_log
from shardwright.storage import outages
from shardwright.transforms.beam_internals import PlainDoFn
from shardwright.transforms.operations import engine
from shardwright.transforms.operations.coder import Rows
from shardwright.transforms.operations.overlapping import Overlapping
from shardwright.transforms.operations.parking import Parked

PCollections = Any  # a tuple of them. Beam logs a warning for each transform whose annotation says so
Columns = Collection[str] | None  # those of a parked table that a step reads; None for all

# A `process` with arguments takes this parameter too, or Beam keeps its last element, a whole partition, for good.
WINDOW: Any = beam.DoFn.WindowParam

_LARGE_BYTES = 16 * 2**20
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
    return element.length if isinstance(element, Parked) else len(element) if isinstance(element, pa.Table) else 0


class _Call(Overlapping):
    def __init__(
        self, function: Callable[..., Any], flat: bool, columns: Columns, length: Callable[[Any], int] = _length
    ) -> None:
        self._function, self._flat, self._columns, self._run_folder = function, flat, columns, _RUN_FOLDER.get()
        self._length, self._buckets = length, outages.reached()

    def setup(self) -> None:
        outages.trust(self._buckets)

    def process(self, element: Any, window: Any = WINDOW, *args: Any) -> Iterator[Any]:
        return self.overlapped(self._outputs(lambda: self._call(element, *args)), self._length(element))

    def _call(self, element: Any, *args: Any) -> Any:
        return self._function(self._loaded(element), *args)

    def _loaded(self, element: Any) -> Any:
        return element.load(self._columns) if isinstance(element, Parked) else element

    def _outputs(self, call: Callable[[], Any]) -> Iterator[Any]:
        with error_log.recording(self._run_folder):
            try:
                yield from call() if self._flat else [call()]
            except concurrent.futures.BrokenExecutor as error:
                raise BuildFailure(
                    "A worker process died: it was killed, perhaps for lack of memory, or a decoder or --transform "
                    "crashed. Build again, which reuses the finished work; fewer --workers need less memory."
                ) from error


class _Amend(_Call):
    def _call(self, element: Parked, *args: Any) -> Parked:
        table = element.load(self._columns)
        return element.amend(table, self._function(table, *args))


class _CallInPool(_Call):
    """Keeps every local worker busy, with a bounded number of results waiting."""

    def start_bundle(self) -> None:
        super().start_bundle()
        self._running: set[concurrent.futures.Future[Any]] = set()

    def process(self, element: Any, window: Any = WINDOW, *args: Any) -> Iterator[Any]:
        local = engine.current()
        if local is None or local.pool is None:
            yield from super().process(element, window, *args)
            return
        element = self._loaded(element)
        try:
            future = local.pool.submit(self._function, element, *args)
        except concurrent.futures.BrokenExecutor as error:
            (future := concurrent.futures.Future()).set_exception(error)
        self._running.add(future)
        large = isinstance(element, pa.Table) and element.get_total_buffer_size() > _LARGE_BYTES
        if large:
            pa.default_memory_pool().release_unused()  # the workers are about to need that memory
        yield from self._finished(leaving=local.workers * (1 if large else 2))

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(GlobalWindows.windowed_value, self._finished(leaving=0))

    def _finished(self, leaving: int) -> Iterator[Any]:
        while len(self._running) > leaving:
            done, self._running = concurrent.futures.wait(self._running, return_when="FIRST_COMPLETED")
            for future in done:
                yield from self._outputs(future.result)


def _par_do(call: _Call, function: Callable[..., Any], args: tuple[Any, ...], output: Any) -> Any:
    transform = beam.ParDo(call, *args).with_output_types(output)
    transform.label = function.__name__.strip("_")
    return transform


def Apply(
    function: Callable[..., Any], *args: Any, output: Any = Rows, pool: bool = False, columns: Columns = None
) -> Any:
    """`function(element, *args)` for each element. Arguments may be side inputs, unless the elements are tables."""
    return _par_do((_CallInPool if pool else _Call)(function, False, columns), function, args, output)


def Generate(
    function: Callable[..., Any],
    *args: Any,
    output: Any = Rows,
    pool: bool = False,
    columns: Columns = None,
    length: Callable[[Any], int] = _length,
) -> Any:
    """All that `function(element, *args)` yields for each element. `length` counts the rows of one that is no table."""
    return _par_do((_CallInPool if pool else _Call)(function, True, columns, length), function, args, output)


def Amend(function: Callable[..., pa.Table], *args: Any, columns: Columns = None) -> Any:
    """`Apply` from parked tables to parked tables, for a function that sets columns and leaves the rows in place."""
    return _par_do(_Amend(function, False, columns), function, args, Parked)


class _Report(PlainDoFn):
    """Not an `Apply`, since a progress display is for one thread."""

    def __init__(self, stage: str, count: Callable[[Any], int]) -> None:
        self._stage, self._count = stage, count

    def process(self, element: Any) -> None:
        if (local := engine.current()) and local.progress:
            local.progress(self._stage, self._count(element))


def report(elements: beam.PCollection, stage: str, count: Callable[[Any], int] = len) -> None:
    """Tells a local build's progress display, if it has one, when these elements have passed `stage`."""
    if (local := engine.current()) and local.progress:
        _ = elements | f"Report {stage}" >> beam.ParDo(_Report(stage, count))
