"""Scan: a source to references."""

import apache_beam as beam
import pyarrow as pa

from shardwright.format import hashing, rows
from shardwright.sources.base import Source
from shardwright.stages import sample, scan
from shardwright.stages.output import Output
from shardwright.stages.select import Selection
from shardwright.transforms.tables import engine
from shardwright.transforms.tables.exchange import FAN_OUT, Join, ParkTogether, Reduce, by_hash, redistribute
from shardwright.transforms.tables.maps import FlatMap, Map, report


class Scan(beam.PTransform):
    """Gives tables of `rows.SCANNED`. It lists the source, and reads no pixels."""

    def __init__(self, source: Source, selection: Selection) -> None:
        self._source, self._selection = source, selection

    def expand(self, root: beam.pvalue.PBegin) -> beam.PCollection:
        source, once = self._source, root | beam.Impulse()
        # A local build lists in one thread, for which a request for each prefix would only be slower.
        if source.remote_files and not engine.current():
            prefixes = redistribute(once | FlatMap(scan.prefixes, source, output=object), "Deal prefixes")
            parts = prefixes | FlatMap(scan.parts_under, source, output=object)
        else:
            parts = once | FlatMap(scan.parts, source, output=object)
        references = redistribute(parts) | FlatMap(scan.scan, source, self._selection)
        report(references, "found")
        return references


def _draws(references: pa.Table, seed: int) -> pa.Table:
    return pa.table(sample.draw(references, seed)._asdict())


def _stratum(draws: pa.Table) -> hashing.Hashes:
    return rows.array(draws["strata"])


def _cut_offs(draws: pa.Table, share: float) -> sample.Draws:
    return sample.cut_offs([sample.Draws(_stratum(draws), rows.array(draws["hashes"]))], share)


class Sample(beam.PTransform):
    """Gives all but a share of each class the fate `excluded`. One worker sees a hash of each input of a class."""

    def __init__(self, share: float, seed: int, output: Output) -> None:
        self._share, self._seed, self._folder = share, seed, output.staging_folder

    def expand(self, references: beam.PCollection) -> beam.PCollection:
        draws = references | Map(_draws, self._seed)
        parts = (draws,) | Join([by_hash(_stratum, FAN_OUT)], _cut_offs, self._share, output=sample.Draws)
        # Each stratum has one draw left, so keeping all of them only puts the parts together.
        highest = beam.pvalue.AsSingleton(parts | Reduce(sample.cut_offs, 1.0, output=sample.Draws))
        return references | ParkTogether(self._folder) | Map(sample.thin, highest, self._seed)
