"""Scan: a source to references."""

import apache_beam as beam

from shardwright.sources.base import Source
from shardwright.stages import scan
from shardwright.stages.select import Selection
from shardwright.transforms.tables.exchange import redistribute
from shardwright.transforms.tables.maps import FlatMap, report


class Scan(beam.PTransform):
    """Gives tables of `rows.SCANNED`. It lists the source, and reads no pixels."""

    def __init__(self, source: Source, selection: Selection) -> None:
        self._source, self._selection = source, selection

    def expand(self, root: beam.pvalue.PBegin) -> beam.PCollection:
        parts = redistribute(root | beam.Impulse() | FlatMap(scan.parts, self._source, output=object))
        references = parts | FlatMap(scan.scan, self._source, self._selection)
        report(references, "found")
        return references
