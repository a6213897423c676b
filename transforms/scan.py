"""Sources to chunks of references."""

import apache_beam as beam

from shardwright.sources.base import Source
from shardwright.stages import scan
from shardwright.stages.run import Run
from shardwright.stages.select import Naming
from shardwright.transforms.tables import Step, report
from shardwright.transforms.tables.exchange import Spread


class Scan(beam.PTransform):
    def __init__(self, source: Source, run: Run, naming: Naming) -> None:
        self._source, self._run, self._naming = source, run, naming

    def expand(self, root: beam.pvalue.PBegin) -> beam.PCollection:
        references = (
            root
            | beam.Impulse()
            | Step(scan.parts, self._source, self._run, output=object)
            | Spread()
            | Step(scan.scan, self._source, self._run, self._naming)
        )
        report(references, "found")
        return references
