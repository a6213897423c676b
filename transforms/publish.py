"""Publish: the manifest, the release entry and the run's result."""

from collections.abc import Iterable

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.planning.draft import Draft
from shardwright.stages.publish import blocking, releasing, sealing
from shardwright.stages.publish.result import BuildResult
from shardwright.stages.run.output import Output
from shardwright.stages.run.previous import Previous
from shardwright.stages.run.seals import Listing
from shardwright.stages.write.writing import Outcome, Written
from shardwright.transforms.operations.maps import Apply, PCollections
from shardwright.validation.verdict import Verdict


def _publish(
    outcome: Outcome,
    draft: Draft,
    verdict: Verdict,
    written: list[Written],
    output: Output,
    previous: Previous,
    settings: str | None,
    listing: Iterable[Listing] = (),
) -> BuildResult:
    result = releasing.publish(outcome, draft, verdict, written, output, previous)
    if settings:
        sealing.leave(result, draft, settings, listing, output, previous)
    return result


class Publish(beam.PTransform):
    """(`Planned`, the Verdict, what Write gives, and any listing) to one BuildResult. `settings` are for the seal."""

    def __init__(self, output: Output, previous: Previous, settings: str | None = None) -> None:
        self._known = output, previous, settings

    def expand(self, inputs: PCollections) -> beam.PCollection:
        plan, verdict, (outcome, written), *listing = inputs
        known = AsSingleton(plan.draft), AsSingleton(verdict), AsList(written), *self._known, *map(AsList, listing)
        return outcome | Apply(_publish, *known, output=BuildResult)


class FailIfBlocked(beam.PTransform):
    """Takes the BuildResult. Its error is not recorded for the driver, which reports a blocked build as blocked."""

    def expand(self, result: beam.PCollection) -> beam.PCollection:
        return result | beam.Map(blocking.fail_if_blocked)
