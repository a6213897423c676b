"""Scan: a source to references."""

from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton

from shardwright.format import hashing, rows
from shardwright.sources.base import Source
from shardwright.stages.annotate import descriptions
from shardwright.stages.run.output import Output
from shardwright.stages.scan import listing, sample
from shardwright.stages.scan.selection import Selection
from shardwright.transforms.operations.coder import Rows
from shardwright.transforms.operations.exchange import FAN_OUT, Join, ParkTogether, Reduce, by_hash, redistribute
from shardwright.transforms.operations.maps import Apply, Generate, report


class Scan(beam.PTransform):
    """The pipeline, or what `Open` gives, to `rows.SELECTED`, reading no pixels. Long annotations wait in staging."""

    def __init__(self, source: Source, selection: Selection, output: Output, annotated: bool) -> None:
        self._source, self._selection, self._output, self._annotated = source, selection, output, annotated

    def expand(self, start: Any) -> beam.PCollection:
        source = self._source
        selection: Any = self._selection
        if isinstance(start, beam.PCollection):
            parts = start | "Parts" >> Generate(lambda opened: opened.parts, output=object)
            selection = AsSingleton(start | "Selection" >> Apply(lambda opened: opened.selection, output=Selection))
        else:
            parts = start | beam.Impulse() | Generate(listing.parts, source, self._output, output=object)
        references = redistribute(parts) | Generate(listing.scan, source, selection, self._output.run_folder)
        if self._annotated:
            references = references | Apply(descriptions.set_aside, self._output)
        report(references, "found")
        return references


def _stratum(contenders: pa.Table) -> hashing.Hashes:
    return rows.array(contenders["stratum"])


class Sample(beam.PTransform):
    """Gives all but a share of each class the fate `excluded`."""

    def __init__(self, share: float, seed: int, output: Output) -> None:
        self._share, self._seed, self._folder = share, seed, output.staging_folder

    def expand(self, references: beam.PCollection) -> beam.PCollection:
        share, seed, parked = self._share, self._seed, references | ParkTogether(self._folder)
        counts = parked | Apply(sample.count, columns=sample.COLUMNS)
        sizes = AsSingleton(counts | Reduce(sample.merge_counts, merge=sample.merge_counts, output=Rows))
        contenders = parked | Apply(sample.contenders, sizes, share, seed, columns=sample.COLUMNS)
        parts = (contenders,) | Join([by_hash(_stratum, FAN_OUT)], sample.decide, share, output=sample.Tickets)
        # Each stratum has one ticket left, so keeping all of them only puts the parts together.
        highest = AsSingleton(parts | Reduce(sample.cut_offs, 1.0, output=sample.Tickets))
        return parked | Apply(sample.thin, highest, seed)
