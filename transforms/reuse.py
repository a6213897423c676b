"""Reuse: joining references with the earlier versions' rows, and with what killed runs left."""

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from shardwright.sources.base import Source
from shardwright.stages import reuse
from shardwright.stages.previous import Previous
from shardwright.transforms.tables.coder import Rows
from shardwright.transforms.tables.exchange import (
    Join,
    JoinBack,
    Reduce,
    Repartition,
    Summarise,
    by_column,
    by_hash,
    partition_count,
    redistribute,
)
from shardwright.transforms.tables.maps import FlatMap, Map, PCollections


class Reuse(beam.PTransform):
    """`rows.SCANNED` to (chunks, memory).

    In the chunks only new content is still `pending`, and each row has its `previous_split`. The memory is empty
    unless there are earlier splits to keep. Then it is (tables of `rows.MEMORY`, the number of partitions that they
    need together with the references).
    """

    def __init__(self, source: Source | None, previous: Previous) -> None:
        self._source, self._previous = source, previous

    def expand(self, references: beam.PCollection) -> PCollections:
        previous = self._previous
        if not previous.number and not previous.leftovers:
            return references | Repartition(by_column("chunk")) if self._source else references, ()

        files = references.pipeline | beam.Impulse() | FlatMap(reuse.files, previous, output=object)
        known = redistribute(files) | FlatMap(reuse.read_known, previous)
        count = references | Map(len, output=int) | Reduce(partition_count, previous.row_count(), output=int)

        by_key = by_hash(reuse.key_hash, AsSingleton(count))
        joined = (references, known) | "By key" >> Join(
            [by_key, by_key], reuse.match_keys, previous, output=tuple[Rows, Rows]
        )
        matched = joined | "References" >> Map(lambda pair: pair[0])
        memory = (joined | "Memory" >> Map(lambda pair: pair[1]), count) if previous.has_memory else ()

        # An input that its key and stamp do not settle is hashed, and looked for by its content.
        chunks = matched | Map(reuse.unsettled) | Repartition(by_column("chunk"))
        hashed = chunks | Map(reuse.hash_chunk, self._source, previous, pool=True)
        by_content = by_hash(reuse.content_hash, AsSingleton(count))
        contents = (hashed | Summarise(reuse.wanted_contents), known | Map(reuse.distinct_contents))
        found = contents | "By content" >> Join([by_content, by_content], reuse.find_contents)
        chunks = (hashed, found) | JoinBack(reuse.match_contents, previous)
        return (matched | Map(reuse.settled), chunks) | beam.Flatten(), memory
