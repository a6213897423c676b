"""Scan: a source to references."""

import apache_beam as beam

from shardwright.sources.base import Source
from shardwright.stages import sample, scan
from shardwright.stages.select import Selection
from shardwright.transforms.tables.exchange import Reduce, redistribute
from shardwright.transforms.tables.maps import FlatMap, Map, report


class Scan(beam.PTransform):
    """Gives tables of `rows.SCANNED`. It lists the source, and reads no pixels."""

    def __init__(self, source: Source, selection: Selection) -> None:
        self._source, self._selection = source, selection

    def expand(self, root: beam.pvalue.PBegin) -> beam.PCollection:
        parts = redistribute(root | beam.Impulse() | FlatMap(scan.parts, self._source, output=object))
        references = parts | FlatMap(scan.scan, self._source, self._selection)
        report(references, "found")
        return references


class Sample(beam.PTransform):
    """Gives all but a share of each class the fate `excluded`. One worker sees two hashes of every input."""

    def __init__(self, share: float, seed: int) -> None:
        self._share, self._seed = share, seed

    def expand(self, references: beam.PCollection) -> beam.PCollection:
        draws = references | Map(sample.draw, self._seed, output=sample.Draws)
        highest = draws | Reduce(sample.cut_offs, self._share, output=sample.Draws)
        return references | Map(sample.thin, beam.pvalue.AsSingleton(highest), self._seed)
