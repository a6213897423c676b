"""Reuse: joining references with the earlier versions' rows, and with what killed runs left."""

from collections.abc import Iterator

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.stages import new_files, reuse
from shardwright.stages.previous import Previous
from shardwright.stages.staging import Preparer
from shardwright.transforms.tables.coder import Rows
from shardwright.transforms.tables.exchange import (
    Join,
    JoinBack,
    Park,
    ParkTogether,
    Reduce,
    Repartition,
    Summarise,
    by_column,
    by_hash,
    counted,
    partition_count,
    redistribute,
)
from shardwright.transforms.tables.maps import FlatMap, Map, PCollections


def _read_known(file: reuse.EarlierFile, previous: Previous, count: int) -> Iterator[pa.Table]:
    return (counted(table, count) for table in reuse.read_known(file, previous))


def _counted_after(table: pa.Table, count: int, *_: object) -> pa.Table:
    return counted(table, count)


class Reuse(beam.PTransform):
    """`rows.SCANNED` to (references, memory).

    In the references only new content is still `pending`, and each row has its `previous_split`. The memory is empty
    unless there are earlier splits to keep. Then it is (parked tables of `rows.MEMORY`, the number of partitions that
    they need together with the references).
    """

    def __init__(self, preparer: Preparer, previous: Previous) -> None:
        self._preparer, self._previous, self._folder = preparer, previous, preparer.output.staging_folder

    def expand(self, references: beam.PCollection) -> PCollections:
        preparer, previous = self._preparer, self._previous
        if not previous.number and not previous.leftovers:
            return references, ()

        lengths = references | Map(len, output=int)
        count = lengths | Reduce(partition_count, previous.row_count(), merge=sum, output=int)
        files = references.pipeline | beam.Impulse() | FlatMap(reuse.files, previous, output=reuse.EarlierFile)
        known = redistribute(files, "Deal files") | FlatMap(_read_known, previous, AsSingleton(count))

        waits = []
        if decodes := new_files.applies(preparer, previous):
            reusable = known | Map(new_files.reusable, previous)
            stored = (reusable,) | "Reusable" >> Join([by_column("destination")], new_files.store, preparer, output=int)
            waits = [AsList(stored)]  # so that no file is hashed before those hashes are stored
        references = references | ParkTogether(self._folder) | Map(_counted_after, AsSingleton(count), *waits)

        by_key = by_hash(reuse.key_hash)
        joined = (references, known) | "By key" >> Join(
            [by_key, by_key], reuse.match_keys, previous, output=tuple[Rows, Rows]
        )
        matched = joined | "References" >> Map(lambda pair: pair[0])
        memory: PCollections = ()
        if previous.has_memory:
            memory = joined | "Memory" >> Map(lambda pair: pair[1]) | Park(self._folder), count

        # An input that its key and stamp do not settle is hashed, and looked for by its content.
        chunks = redistribute(matched | Map(reuse.unsettled) | Repartition(by_column("chunk")), "Deal chunks")
        hashed = chunks | Map(reuse.hash_chunk, preparer, previous, decodes, pool=True)
        by_content = by_hash(reuse.content_hash)
        contents = (hashed | Summarise(reuse.wanted_contents), known | Map(reuse.distinct_contents))
        found = contents | "By content" >> Join([by_content, by_content], reuse.find_contents)
        chunks = (hashed, found) | JoinBack(reuse.match_contents, previous)
        return (matched | Map(reuse.settled), chunks) | beam.Flatten(), memory
