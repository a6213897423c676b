"""Scan: a source to references."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from shardwright.sources.base import Source
from shardwright.stages.run import seals
from shardwright.stages.run.output import Output
from shardwright.stages.scan import listing, sample
from shardwright.stages.scan.selection import Selection
from shardwright.transforms.operations.coder import Rows
from shardwright.transforms.operations.exchange import Join, Merge, ParkTogether, Reduce, redistribute
from shardwright.transforms.operations.maps import Apply, Forward, Generate, report
from shardwright.transforms.operations.routing import FAN_OUT, by_hash


class Scan(beam.PTransform):
    """The pipeline, or what `Open` gives, to `rows.SELECTED`, reading no pixels."""

    def __init__(self, source: Source, selection: Selection, output: Output) -> None:
        self._source, self._selection, self._output = source, selection, output

    def expand(self, start: Any) -> beam.PCollection:
        source = self._source
        selection: Any = self._selection
        in_pool = False
        if isinstance(start, beam.PCollection):
            parts = start | "Parts" >> Generate(lambda opened: opened.parts, output=object)
            selection = AsSingleton(start | "Selection" >> Apply(lambda opened: opened.selection, output=Selection))
        else:
            parts = start | beam.Impulse() | Generate(listing.parts, source, self._output, output=object)
            in_pool = not source.access.streamed  # another process would have to unpack a stream again to list it
        scan = Generate(listing.scan, source, selection, self._output.run_folder, pool=in_pool)
        references = redistribute(parts) | scan
        report(references, "found")
        return references


class Listed(beam.PTransform):
    """What Scan gives to a few `seals.Listing`, or to none if they are not `wanted`."""

    def __init__(self, wanted: bool) -> None:
        self._wanted = wanted

    def expand(self, references: beam.PCollection) -> beam.PCollection:
        digests = Apply(seals.of_chunk, output=object) if self._wanted else Forward(lambda _: [], output=object)
        return references | "Digests" >> digests | Merge(seals.merge)


class Sample(beam.PTransform):
    """Gives all but a share of each class the fate `excluded`."""

    def __init__(self, share: float, seed: int, output: Output) -> None:
        self._share, self._seed, self._folder = share, seed, output.staging_folder

    def expand(self, references: beam.PCollection) -> beam.PCollection:
        share, seed, parked = self._share, self._seed, references | ParkTogether(self._folder)
        counts = parked | Apply(sample.count, columns=sample.COLUMNS)
        sizes = AsSingleton(counts | Reduce(sample.merge_counts, merge=sample.merge_counts, output=Rows))
        contenders = parked | Apply(sample.contenders, sizes, share, seed, columns=sample.COLUMNS)
        parts = (contenders,) | Join([by_hash(sample.stratum, FAN_OUT)], sample.decide, share, output=sample.Tickets)
        # Each stratum has one ticket left, so keeping all of them only puts the parts together.
        highest = AsSingleton(parts | Reduce(sample.cut_offs, 1.0, output=sample.Tickets))
        return parked | Apply(sample.thin, highest, seed)
