"""Publish: the manifest, the release entry and the run's result."""

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.stages import blocking, publish
from shardwright.stages.output import Output
from shardwright.stages.previous import Previous
from shardwright.stages.result import BuildResult
from shardwright.transforms.tables.maps import Map, PCollections


class Publish(beam.PTransform):
    """(`Planned`, the Verdict, what Write gives) to one BuildResult."""

    def __init__(self, output: Output, previous: Previous) -> None:
        self._output, self._previous = output, previous

    def expand(self, inputs: PCollections) -> beam.PCollection:
        plan, verdict, (outcome, written) = inputs
        known = AsSingleton(plan.draft), AsSingleton(verdict), AsList(written)
        return outcome | Map(publish.publish, *known, self._output, self._previous, output=BuildResult)


class FailIfBlocked(beam.PTransform):
    """Takes the BuildResult. Its error is not recorded for the driver, which reports a blocked build as blocked."""

    def expand(self, result: beam.PCollection) -> beam.PCollection:
        return result | beam.Map(blocking.fail_if_blocked)
