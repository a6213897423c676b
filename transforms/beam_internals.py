"""Every use of a private interface of Beam, each with its reason.

tests/transforms/test_beam_internals.py fails when Beam changes one, and pyproject.toml caps Beam at the tested version.
"""

from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions


class PlainDoFn(beam.DoFn):
    """A DoFn with no state or timers.

    Beam looks for those in the signature of every method that `dir` lists, eight times for each DoFn. That adds a sixth
    to a small build's CPU time, so `dir` lists only `process`.
    """

    def __dir__(self) -> list[str]:
        return ["process"]


class CachedOptions(PipelineOptions):
    """Options that keep their views.

    Beam asks for several a transform and builds a parser for each, which adds a sixth to a small build's CPU time.
    """

    def view_as(self, cls: type) -> Any:
        views = self.__dict__.setdefault("_views", {})
        # A view must share our store of values, which copying the options can replace.
        if cls not in views or views[cls]._all_options is not self._all_options:
            views[cls] = super().view_as(cls)
        return views[cls]


def lift_deadline(runner: Any) -> None:
    """Keep --job_server_timeout to submitting. Beam puts it on following the job too, which fails any longer job."""
    connect = runner.create_job_service

    def create_job_service(options: PipelineOptions) -> Any:
        handle = connect(options)
        start = handle.run

        def run(preparation_id: str) -> Any:
            handle.timeout = None
            return start(preparation_id)

        handle.run = run
        return handle

    runner.create_job_service = create_job_service
