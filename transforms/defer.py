"""Defer: an image and its annotation wait together."""

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from shardwright.stages.annotate import defer
from shardwright.stages.reuse import matching
from shardwright.stages.run.previous import Previous
from shardwright.transforms.operations.exchange import Join, JoinBack, Reduce, Summarise, redistribute
from shardwright.transforms.operations.maps import Apply, Generate
from shardwright.transforms.operations.routing import by_hash, counting, partition_count


def _partition_count(census: defer.Census, earlier_rows: int) -> int:
    return partition_count([census.inputs], earlier_rows)


class Defer(beam.PTransform):
    """Parked partitions to the same, in which each waiting row has its previous record or the fate `deferred`."""

    def __init__(self, deferral: defer.Deferral, previous: Previous) -> None:
        self._deferral, self._previous = deferral, previous

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        counts = partitions | Apply(defer.count, output=defer.Census, columns=defer.WAITING)
        census = counts | Reduce(defer.merge, merge=defer.merge, output=defer.Census)
        count = AsSingleton(census | Apply(_partition_count, self._previous.row_count(), output=int))
        waiting = partitions | Summarise(defer.waiting, columns=defer.WAITING, count=count)
        files = census | Generate(defer.index_files, self._previous, output=str)
        earlier = redistribute(files, "Deal files") | "Read" >> Generate(counting, defer.read_earlier, count, pool=True)
        by_key = by_hash(matching.key_hash)
        matched = (waiting, earlier) | "By key" >> Join([by_key, by_key], defer.match)
        return (partitions, matched) | JoinBack(defer.apply, self._deferral, only_summarised=True)
