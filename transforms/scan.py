"""Sources to chunks of references."""

import apache_beam as beam

from shardwright.building import scan
from shardwright.building.run import Run
from shardwright.building.select import Naming
from shardwright.sources.base import Source
from shardwright.transforms.exchange import Spread
from shardwright.transforms.tables import Step, report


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
