"""Every use of a private interface of Beam, each with its reason.

tests/transforms/test_beam_internals.py fails when Beam changes one, and pyproject.toml caps Beam at the tested version.
"""

import bz2
import contextlib
import contextvars
import functools
import signal
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import Any

import apache_beam as beam
from apache_beam.internal import cloudpickle_pickler
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.runners.worker import bundle_processor, statesampler
from apache_beam.transforms import core
from apache_beam.transforms.core import get_function_args_defaults
from apache_beam.typehints.decorators import IOTypeHints
from apache_beam.utils import interactive_utils


class PlainDoFn(beam.DoFn):
    """A DoFn with no state or timers.

    Beam looks for those in the signature of every method that `dir` lists, eight times for each DoFn. That adds half
    to a small build's CPU time, so `dir` lists only `process`.
    """

    def __dir__(self) -> list[str]:
        return ["process"]

    def default_type_hints(self) -> Any:
        """Every step names its output's type, so Beam need not work the annotations of `process` into hints."""
        return IOTypeHints.empty()

    def __getattr__(self, name: str) -> Any:
        """Beam asks `_inspect_METHOD` for a method's arguments some fifteen times a step, and else works them out."""
        if not name.startswith("_inspect_"):
            raise AttributeError(name)
        kind: Any = type(self)
        return functools.partial(_arguments, kind, name.removeprefix("_inspect_"))


@functools.cache
def _arguments(kind: Any, method: str) -> Any:
    return get_function_args_defaults(getattr(object.__new__(kind), method))


class CachedOptions(PipelineOptions):
    """Options that keep their views.

    Beam asks for several a transform and builds a parser for each, which adds half to a small build's CPU time.
    """

    def view_as(self, cls: type) -> Any:
        views = self.__dict__.setdefault("_views", {})
        # A view must share our store of values, which copying the options can replace.
        if cls not in views or views[cls]._all_options is not self._all_options:
            views[cls] = super().view_as(cls)
        return views[cls]


@contextlib.contextmanager
def without_state_cache() -> Iterator[None]:
    """Keep the in-process runner from caching side inputs between bundles, of which it runs one for each stage.

    To weigh each entry Beam walks every loaded module, which beside TensorFlow adds a third to a small build.
    """
    size, worker_handlers.STATE_CACHE_SIZE_MB = worker_handlers.STATE_CACHE_SIZE_MB, 0
    try:
        yield
    finally:
        worker_handlers.STATE_CACHE_SIZE_MB = size


_IS_LEAN = contextvars.ContextVar("is_lean", default=False)


def _unless_lean(owner: Any, name: str, instead: Callable[..., Any]) -> None:
    stock = getattr(owner, name)
    setattr(owner, name, lambda *args, **keywords: (instead if _IS_LEAN.get() else stock)(*args, **keywords))


def _track(sampler: Any) -> None:
    sampler.tracked_thread = threading.current_thread()
    statesampler.set_current_tracker(sampler)


def _unpacked(data: bytes) -> bytes:
    return bz2.decompress(data) if data.startswith(b"BZh") else data


class _InThisThread(futures.Executor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> futures.Future[Any]:
        done = futures.Future[Any]()
        done.set_result(function(*args, **keywords))
        return done


def _known_arguments(function: Any) -> Any:
    """Those of a method are the same for all objects."""
    if not isinstance(function, types.MethodType):
        return get_function_args_defaults(function)
    return _method_arguments(function.__func__)


@functools.lru_cache(maxsize=256)
def _method_arguments(function: Any) -> Any:
    return get_function_args_defaults(types.MethodType(function, object()))


@functools.cache
def _allow_lean() -> None:
    bundle_processor.concurrent = types.SimpleNamespace(
        futures=types.SimpleNamespace(ThreadPoolExecutor=futures.ThreadPoolExecutor, TimeoutError=futures.TimeoutError)
    )
    _unless_lean(bundle_processor.concurrent.futures, "ThreadPoolExecutor", lambda **_: _InThisThread())
    _unless_lean(core, "get_function_args_defaults", _known_arguments)
    cloudpickle_pickler.bz2 = types.SimpleNamespace(compress=bz2.compress, decompress=_unpacked)
    _unless_lean(cloudpickle_pickler.bz2, "compress", lambda data, compresslevel: data)
    _unless_lean(core, "_check_fn_use_yield_and_return", lambda function: False)
    _unless_lean(statesampler.StateSampler, "start", _track)
    _unless_lean(statesampler.StateSampler, "stop_if_still_running", lambda _: statesampler.set_current_tracker(None))
    _unless_lean(bundle_processor.BundleProcessor, "monitoring_infos", lambda _: [])


@contextlib.contextmanager
def lean() -> Iterator[None]:
    """For a job that this thread both makes and runs, spare Beam what only a remote one needs.

    It would compress each pickled step, and inspect its signatures and source code again and again. For each stage it
    would collect metrics that nobody reads, and start one thread to set it up and another to time it, whose end it
    awaits for up to 0.2 s. That is a quarter of a small build. Other threads' pipelines stay as they are.
    """
    _allow_lean()
    token = _IS_LEAN.set(True)
    try:
        yield
    finally:
        _IS_LEAN.reset(token)


@contextlib.contextmanager
def not_interactive() -> Iterator[None]:
    """Keep Beam from labelling transforms by cell under IPython. The modules for that fail to load beside pandas 3.

    tests/frameworks/test_notebook.py builds in a real kernel.
    """
    beam.pipeline.alter_label_if_ipython = lambda transform, value: None
    try:
        yield
    finally:
        beam.pipeline.alter_label_if_ipython = interactive_utils.alter_label_if_ipython


def adapt_job_service(runner: Any, connected: Callable[[Any], None], sending: Callable[[], None]) -> None:
    """Call `connected` with a portable runner's job service, and `sending` just before that starts the job.

    Three habits of Beam's are undone. It puts --job_server_timeout on following a job too, which fails any longer job.
    It takes over SIGINT, to stop the job server before anyone can cancel. And it prints a traceback when the job's
    messages break off, as they do at the end of each job on Flink 2 under --flink_submit_uber_jar.
    """
    connect = runner.create_job_service

    def create_job_service(options: PipelineOptions) -> Any:
        ours = signal.getsignal(signal.SIGINT)
        handle = connect(options)
        if signal.getsignal(signal.SIGINT) != ours:
            signal.signal(signal.SIGINT, ours)
        connected(handle.job_service)
        start = handle.run

        def run(preparation_id: str) -> Any:
            handle.timeout = None
            sending()
            job_id, messages, states = start(preparation_id)
            return job_id, _until_broken(messages), states

        handle.run = run
        return handle

    runner.create_job_service = create_job_service


def _until_broken(messages: Iterable[Any]) -> Iterator[Any]:
    with contextlib.suppress(Exception):  # the stream of states reports a lost connection too
        yield from messages


def job_servers(runner: Any) -> list[Any]:
    """A list that will hold the job servers that the runner starts. Beam stops them only when Python exits."""
    made, make = [], runner.default_job_server

    def default_job_server(options: PipelineOptions) -> Any:
        made.append(make(options))
        return made[-1]

    runner.default_job_server = default_job_server
    return made
