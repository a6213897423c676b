"""Annotate: boxes, masks, labels, targets and arrays, put on the prepared images."""

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from shardwright.stages.annotate import placing
from shardwright.stages.annotate.annotator import Annotator
from shardwright.stages.run.previous import Previous
from shardwright.transforms.operations.exchange import Join, JoinBack, Reduce, Repartition, Summarise, redistribute
from shardwright.transforms.operations.maps import Apply, Generate, Lengths
from shardwright.transforms.operations.routing import by_column, by_hash, partition_count


class Annotate(beam.PTransform):
    """Parked partitions of `rows.ROW` to the same with `rows.ANNOTATED` and `rows.ATTACHED`."""

    def __init__(self, annotator: Annotator, previous: Previous) -> None:
        self._annotator, self._previous = annotator, previous

    def expand(self, partitions: beam.PCollection) -> beam.PCollection:
        annotator, previous, reused = self._annotator, self._previous, []
        if placing.can_reuse(previous):
            lengths = partitions | Lengths()
            count = AsSingleton(lengths | Reduce(partition_count, previous.row_count(), merge=sum, output=int))
            wanted = partitions | Summarise(placing.wanted, annotator, columns=placing.WANTED, count=count)
            files = (
                partitions.pipeline | beam.Impulse() | "Files" >> Generate(lambda _: previous.index_files(), output=str)
            )
            known = redistribute(files, "Deal files") | Apply(placing.read_known, count, pool=True)
            by_stamp = by_hash(placing.stamp_hash)
            matched = (wanted, known) | "By stamp" >> Join([by_stamp, by_stamp], placing.match)
            wanted, reused = matched | Apply(placing.not_reused), [matched | Apply(placing.reused)]
        else:
            wanted = partitions | Summarise(placing.wanted, annotator, columns=placing.WANTED)
        chunks = redistribute(wanted | Repartition(by_column("chunk")), "Deal chunks")
        results = chunks | Apply(placing.annotate_chunk, annotator, pool=True)
        if reused:
            results = (results, *reused) | beam.Flatten()
        return (partitions, results) | JoinBack(placing.attach, columns=placing.CHANGED)
