"""Annotate: boxes, masks, labels, targets and arrays, put on the prepared images."""

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton

from shardwright.stages import annotate
from shardwright.stages.previous import Previous
from shardwright.stages.staging import Preparer
from shardwright.transforms.tables.exchange import (
    Join,
    JoinBack,
    Reduce,
    Repartition,
    Summarise,
    by_column,
    by_hash,
    counted,
    partition_count,
    redistribute,
)
from shardwright.transforms.tables.maps import FlatMap, Map


def _read_known(path: str, count: int) -> pa.Table:
    return counted(annotate.read_known(path), count)


class Annotate(beam.PTransform):
    """Parked partitions of `rows.ROW` to the same with `rows.ANNOTATED` and `rows.ATTACHED`."""

    def __init__(self, preparer: Preparer, previous: Previous) -> None:
        self._preparer, self._previous = preparer, previous

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        preparer, previous, reused = self._preparer, self._previous, []
        if annotate.can_reuse(previous):
            lengths = partitions | Map(len, output=int, columns=("fate",))
            count = AsSingleton(lengths | Reduce(partition_count, previous.row_count(), merge=sum, output=int))
            wanted = partitions | Summarise(annotate.wanted, preparer, columns=annotate.WANTED, count=count)
            files = partitions.pipeline | beam.Impulse() | FlatMap(annotate.index_files, previous, output=str)
            known = redistribute(files, "Deal files") | Map(_read_known, count)
            by_stamp = by_hash(annotate.stamp_hash)
            matched = (wanted, known) | "By stamp" >> Join([by_stamp, by_stamp], annotate.match)
            wanted, reused = matched | Map(annotate.not_reused), [matched | Map(annotate.reused)]
        else:
            wanted = partitions | Summarise(annotate.wanted, preparer, columns=annotate.WANTED)
        chunks = redistribute(wanted | Repartition(by_column("chunk")), "Deal chunks")
        results = chunks | Map(annotate.annotate_chunk, preparer, pool=True)
        if reused:
            results = (results, *reused) | beam.Flatten()
        return (partitions, results) | JoinBack(annotate.attach, columns=annotate.CHANGED)
