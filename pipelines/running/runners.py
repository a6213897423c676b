"""Running a graph on the runner that the user chose, and saying plainly how it ended.

Beam is imported inside functions only, so that a local build's worker processes start while it loads.
"""

import argparse
import contextlib
import gc
import importlib.abc
import logging
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from shardwright.errors import BuildFailure, ShardwrightError
from shardwright.pipelines.running import pool
from shardwright.transforms.operations.engine import Progress

if TYPE_CHECKING:
    import apache_beam as beam

_STAGE = re.compile(r" \[while running '.*'\]$")

# Beam imports each of these if it is installed, and works without it. So does pyarrow with pandas. The list is
# needed before Beam loads, so it cannot live in transforms/beam_internals.py.
_UNUSED_LOCALLY = (
    "apache_beam.io.aws.s3filesystem",
    "apache_beam.io.azure.blobstoragefilesystem",
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "apache_beam.io.hadoopfilesystem",
    "apitools",
    "bson",
    "google.api_core",
    "google.cloud",
    "pandas",
)


class _Unused(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, *_: object) -> None:
        if name in _UNUSED_LOCALLY:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def _choice(beam_options: Sequence[str]) -> argparse.Namespace:
    """The options that decide where a job runs, read without Beam."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("--runner", "--direct_num_workers", "--direct_running_mode", "--direct_runner_bundle_repeat"):
        parser.add_argument(name, nargs="?")
    choice = parser.parse_known_args(list(beam_options))[0]
    # Beam's DirectRunner would first download Prism. FnApiRunner is the engine that it falls back on.
    name = (choice.runner or "fnapi").rpartition(".")[2].lower().removesuffix("runner")
    choice.here = name in ("fnapi", "direct", "switchingdirect")
    choice.embedded = choice.here and choice.direct_running_mode in (None, "in_memory")
    return choice


def is_embedded(beam_options: Sequence[str]) -> bool:
    """Whether the job runs in this process and its worker pool."""
    return bool(_choice(beam_options).embedded)


def is_local(beam_options: Sequence[str]) -> bool:
    """Whether the job runs on Beam's embedded engine with one worker. Any other gets the engine of a cluster."""
    return is_embedded(beam_options) and _choice(beam_options).direct_num_workers in (None, "1")


def engine(
    beam_options: Sequence[str], workers: int | None, progress: Progress | None = None
) -> contextlib.AbstractContextManager[None]:
    """The local engine, if the job `is_local`."""
    repeats = bool(_choice(beam_options).direct_runner_bundle_repeat)
    return pool.engine(workers, progress, repeats) if is_local(beam_options) else contextlib.nullcontext()


def trim_imports(beam_options: Sequence[str]) -> Callable[[], None]:
    """Hide what a local build never uses, which is two thirds of the time that Beam takes to load.

    It is for our own commands, which call the function that it returns when they end. Beam goes on lacking what was
    hidden while it loaded, so it is never for a caller's interpreter.
    """
    if not _choice(beam_options).here:
        return lambda: None
    sys.meta_path.insert(0, finder := _Unused())
    return lambda: sys.meta_path.remove(finder)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Beam gives a root logger that has no handler one of its own. A caller who set up logging keeps it."""
    root, ours = logging.getLogger(), logging.StreamHandler()
    ours.addFilter(logging.Filter("shardwright"))
    if not root.handlers:
        root.addHandler(ours)
    try:
        yield
    finally:
        root.removeHandler(ours)


def load_beam() -> None:
    """Import Beam with the garbage collector paused: it would take a quarter of the time, and find nothing."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_quiet())
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        importlib.import_module("apache_beam")


def run(
    graph: Callable[["beam.Pipeline"], object],
    beam_options: Sequence[str],
    paths: Sequence[str],
    interrupted: Callable[[], None] = lambda: None,
) -> bool:
    """Run `graph` and wait for it. False when the job was only translated, for another to start.

    `paths` are what the workers must be able to reach. `interrupted` is called at Ctrl-C or SIGTERM, if the job runs
    elsewhere and so may outlive this process.
    """
    load_beam()
    from shardwright.pipelines.running import remote, submission
    from shardwright.transforms.beam_internals import not_interactive

    choice = _choice(beam_options)
    with _quiet(), not_interactive():
        job = submission.Submission([*beam_options, *["--runner=FnApiRunner"] * choice.here], paths)
        graph(job.pipeline)
        if not choice.embedded:
            return remote.run(job, interrupted)
        with _as_raised():
            job.pipeline.run().wait_until_finish()
    return True


@contextlib.contextmanager
def _as_raised() -> Iterator[None]:
    """Beam adds the stage to an exception's message, and wraps one that has no text in a RuntimeError to do so."""
    try:
        yield
    except (ShardwrightError, BuildFailure, OSError) as error:
        error.args = tuple(_STAGE.sub("", arg) if isinstance(arg, str) else arg for arg in error.args)
        raise
    except RuntimeError as error:
        if _STAGE.search(str(error)) and isinstance(error.__context__, OSError | KeyboardInterrupt | SystemExit):
            raise error.__context__ from None
        raise
