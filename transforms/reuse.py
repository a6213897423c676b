"""Reuse: joining references with the earlier versions' rows, and with what killed runs left."""

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.stages.prepare.preparer import Preparer
from shardwright.stages.reuse import matching, new_files
from shardwright.stages.run.previous import Previous
from shardwright.transforms.operations.coder import Rows
from shardwright.transforms.operations.exchange import (
    Join,
    JoinBack,
    Park,
    ParkTogether,
    Reduce,
    Repartition,
    Summarise,
    redistribute,
)
from shardwright.transforms.operations.maps import Apply, Generate, Lengths, Member, PCollections
from shardwright.transforms.operations.routing import by_column, by_hash, counted, counting, partition_count


class Reuse(beam.PTransform):
    """`rows.SELECTED` to (references, memory).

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

        lengths = references | Lengths()
        count = lengths | Reduce(partition_count, previous.row_count(), merge=sum, output=int)
        files = references.pipeline | beam.Impulse() | Generate(matching.files, previous, output=matching.EarlierFile)
        read = Generate(counting, matching.read_known, AsSingleton(count), previous, pool=True)
        known = redistribute(files, "Deal files") | "Read" >> read

        waits = []
        if decodes := new_files.applies(preparer, previous):
            reusable = known | Apply(new_files.reusable, previous)
            stored = (reusable,) | "Reusable" >> Join([by_column("destination")], new_files.store, preparer, output=int)
            waits = [AsList(stored)]  # so that no file is hashed before those hashes are stored
        references = references | ParkTogether(self._folder) | Apply(counted, AsSingleton(count), *waits)

        by_key = by_hash(matching.key_hash)
        joined = (references, known) | "By key" >> Join(
            [by_key, by_key], matching.match_keys, previous, output=tuple[Rows, Rows]
        )
        matched = joined | "References" >> Member(0)
        memory: PCollections = ()
        if previous.has_memory:
            memory = joined | "Memory" >> Member(1) | Park(self._folder), count

        # An input that is not recognised by its key and stamp is hashed, and looked for by its content.
        chunks = redistribute(matched | Apply(matching.unrecognised) | Repartition(by_column("chunk")), "Deal chunks")
        hashed = chunks | Apply(matching.hash_chunk, preparer, previous, decodes, pool=True)
        by_content = by_hash(matching.content_hash)
        contents = (hashed | Summarise(matching.wanted_contents), known | Apply(matching.distinct_contents))
        found = contents | "By content" >> Join([by_content, by_content], matching.find_contents)
        chunks = (hashed, found) | JoinBack(matching.match_contents, previous)
        return (matched | Apply(matching.recognised), chunks) | beam.Flatten(), memory
