"""Every use of a private interface of Beam, each with its reason.

tests/transforms/test_beam_internals.py fails when Beam changes one, and pyproject.toml caps Beam at the tested version.
"""

import contextlib
import functools
import signal
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import worker_handlers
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
