"""Scan: a source to references."""

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton

from shardwright.format import hashing, rows
from shardwright.sources.base import Source
from shardwright.stages import descriptions, sample, scan
from shardwright.stages.output import Output
from shardwright.stages.select import Selection
from shardwright.transforms.tables import engine
from shardwright.transforms.tables.coder import Rows
from shardwright.transforms.tables.exchange import FAN_OUT, Join, ParkTogether, Reduce, by_hash, redistribute
from shardwright.transforms.tables.maps import FlatMap, Map, report


class Scan(beam.PTransform):
    """Gives tables of `rows.SCANNED`. It lists the source, and reads no pixels. Long annotations wait `aside`."""

    def __init__(self, source: Source, selection: Selection, aside: Output | None = None) -> None:
        self._source, self._selection, self._aside = source, selection, aside

    def expand(self, root: beam.pvalue.PBegin) -> beam.PCollection:
        source, once = self._source, root | beam.Impulse()
        # A local build lists in one thread, for which a request for each prefix would only be slower.
        if source.remote_files and not engine.current():
            prefixes = redistribute(once | FlatMap(scan.prefixes, source, output=object), "Deal prefixes")
            parts = prefixes | FlatMap(scan.parts_under, source, output=object)
        else:
            parts = once | FlatMap(scan.parts, source, output=object)
        references = redistribute(parts) | FlatMap(scan.scan, source, self._selection)
        if self._aside:
            references = references | Map(descriptions.set_aside, self._aside)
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
        counts = parked | Map(sample.count, columns=sample.COLUMNS)
        sizes = AsSingleton(counts | Reduce(sample.merge_counts, merge=sample.merge_counts, output=Rows))
        contenders = parked | Map(sample.contenders, sizes, share, seed, columns=sample.COLUMNS)
        parts = (contenders,) | Join([by_hash(_stratum, FAN_OUT)], sample.decide, share, output=sample.Draws)
        # Each stratum has one draw left, so keeping all of them only puts the parts together.
        highest = AsSingleton(parts | Reduce(sample.cut_offs, 1.0, output=sample.Draws))
        return parked | Map(sample.thin, highest, seed)
