"""Arrow tables as Beam elements: their coder, and the two ways to apply a function to them."""

import abc
import concurrent.futures
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.transforms.window import GlobalWindows

from shardwright.errors import BuildFailure
from shardwright.pipelines.running import pool
from shardwright.transforms.tables import spool

Several = Any  # a tuple of PCollections. Beam logs a warning for each transform whose annotation says so

# A `process` with arguments takes this parameter too, or Beam keeps its last element, a whole partition, for good.
WINDOW: Any = beam.DoFn.WindowParam

_LARGE_BYTES = 16 * 2**20


class Rows(abc.ABC):  # noqa: B024
    """The type hint of our Arrow tables. A coder registered for pa.Table itself would take over the caller's too."""


Rows.register(pa.Table)


class TableCoder(beam.coders.Coder):
    def encode(self, table: pa.Table) -> bytes:
        engine = pool.current()
        return b"#%d" % engine.spool.put(table) if engine else spool.encode(table)  # an Arrow stream starts with 0xFF

    def decode(self, data: bytes) -> pa.Table:
        engine = pool.current()
        return engine.spool.get(int(data[1:])) if engine and data.startswith(b"#") else spool.decode(data)

    def estimate_size(self, table: pa.Table) -> int:
        # Beam samples the size of every PCollection's first elements, by default by encoding them.
        size: int = table.get_total_buffer_size()
        return size

    def to_type_hint(self) -> Any:
        return Rows


beam.coders.registry.register_coder(Rows, TableCoder)


def _outputs(result: Any) -> Iterable[Any]:
    results = result if isinstance(result, list | Iterator) else [result]
    return (item for item in results if item is not None and not (isinstance(item, pa.Table) and not len(item)))


class PlainDoFn(beam.DoFn):
    """A DoFn with no state or timers."""

    def __dir__(self) -> list[str]:
        # Beam looks for those in the signature of every method, eight times a DoFn: a third of a small build's time.
        return ["process"]


class _Apply(PlainDoFn):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def process(self, element: Any, window: Any = WINDOW, *args: Any) -> Iterator[Any]:
        yield from _outputs(self._function(element, *args))


class _Offload(_Apply):
    """Keeps every local worker busy, with a bounded number of results waiting."""

    def start_bundle(self) -> None:
        self._running: set[concurrent.futures.Future[Any]] = set()

    def process(self, element: Any, window: Any = WINDOW, *args: Any) -> Iterator[Any]:
        engine = pool.current()
        if engine is None or engine.pool is None:
            yield from super().process(element, window, *args)
            return
        with _watching_workers():
            self._running.add(engine.pool.submit(self._function, element, *args))
        large = isinstance(element, pa.Table) and element.get_total_buffer_size() > _LARGE_BYTES
        if large:
            pa.default_memory_pool().release_unused()  # the workers are about to need it
        yield from self._finished(leaving=engine.workers * (1 if large else 2))

    def finish_bundle(self) -> Iterator[Any]:
        for output in self._finished(leaving=0):
            yield GlobalWindows.windowed_value(output)

    def _finished(self, leaving: int) -> Iterator[Any]:
        while len(self._running) > leaving:
            done, self._running = concurrent.futures.wait(self._running, return_when="FIRST_COMPLETED")
            for future in done:
                with _watching_workers():
                    result = future.result()
                yield from _outputs(result)


@contextlib.contextmanager
def _watching_workers() -> Iterator[None]:
    try:
        yield
    except concurrent.futures.BrokenExecutor as error:
        raise BuildFailure(
            "A worker process died: it was killed, perhaps for lack of memory, or a decoder or --transform crashed. "
            "Build again, which reuses the finished work; fewer --workers need less memory."
        ) from error


def _par_do(do: beam.DoFn, function: Callable[..., Any], args: tuple[Any, ...], output: Any) -> beam.PTransform:
    transform = beam.ParDo(do, *args).with_output_types(output)
    transform.label = getattr(function, "__name__", type(function).__name__).strip("_")
    return transform


def Step(function: Callable[..., Any], *args: Any, output: Any = Rows) -> beam.PTransform:
    """`function(element, *args)`, where it stands. Args may be side inputs.

    The function returns an output, or a list or iterator of them. None and empty tables are dropped.
    """
    return _par_do(_Apply(function), function, args, output)


def Work(function: Callable[..., Any], *args: Any, output: Any = Rows) -> beam.PTransform:
    """A Step for a heavy function, which a local build runs in its worker processes.

    The function lives in a module that imports no Beam and returns no iterator, and the args pickle cheaply.
    """
    return _par_do(_Offload(function), function, args, output)


def _report(element: Any, stage: str, count: Callable[[Any], int]) -> None:
    if (engine := pool.current()) and engine.progress:
        engine.progress(stage, count(element))


def report(elements: beam.PCollection, stage: str, count: Callable[[Any], int] = len) -> None:
    """Tells a local build's progress display, if it has one, when these elements have passed `stage`."""
    if (engine := pool.current()) and engine.progress:
        _ = elements | f"Report {stage}" >> Step(_report, stage, count)
