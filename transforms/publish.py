"""Publish: the manifest, the release entry and the run's result."""

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.stages.publish import blocking, releasing
from shardwright.stages.publish.result import BuildResult
from shardwright.stages.run.output import Output
from shardwright.stages.run.previous import Previous
from shardwright.transforms.operations.maps import Apply, PCollections


class Publish(beam.PTransform):
    """(`Planned`, the Verdict, what Write gives) to one BuildResult."""

    def __init__(self, output: Output, previous: Previous) -> None:
        self._output, self._previous = output, previous

    def expand(self, inputs: PCollections) -> beam.PCollection:
        plan, verdict, (outcome, written) = inputs
        known = AsSingleton(plan.draft), AsSingleton(verdict), AsList(written)
        return outcome | Apply(releasing.publish, *known, self._output, self._previous, output=BuildResult)


class FailIfBlocked(beam.PTransform):
    """Takes the BuildResult. Its error is not recorded for the driver, which reports a blocked build as blocked."""

    def expand(self, result: beam.PCollection) -> beam.PCollection:
        return result | beam.Map(blocking.fail_if_blocked)
