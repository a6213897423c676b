"""Joining references with the previous version's index, and with what killed runs left."""

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from shardwright.building import recall
from shardwright.building.run import Run
from shardwright.sources.base import Source
from shardwright.transforms.exchange import Meet, Regroup, Spread, Total, by_column, by_topic, partition_count
from shardwright.transforms.tables import Step, Work


class Recall(beam.PTransform):
    """References to chunks in which only new content is still `pending`, and each row knows its previous split."""

    def __init__(self, source: Source | None, run: Run) -> None:
        self._source, self._run = source, run

    def expand(self, references: beam.PCollection) -> beam.PCollection:
        run = self._run
        if run.parent is None and not run.leftovers:
            return references | Regroup(by_column, "chunk") if self._source else references

        files = references.pipeline | beam.Impulse() | Step(recall.files, run, output=tuple[str, bool])
        known = files | Spread() | Step(recall.read_known, run)
        before = sum(run.parent.fates.values()) if run.parent else 0
        parts = AsSingleton(references | Step(len, output=int) | Total(sum, partition_count, before, output=int))

        by_key = (by_topic, recall.by_key, parts)
        matched = (references, known) | "By key" >> Meet([by_key, by_key], recall.match_keys, run)
        hashed = (
            matched | Step(recall.unsettled) | Regroup(by_column, "chunk") | Work(recall.hash_chunk, self._source, run)
        )

        by_content = (by_topic, recall.by_content, parts)
        asked = (hashed | Step(recall.ask), known | Step(recall.distinct_contents))
        answers = asked | "By content" >> Meet([by_content, by_content], recall.answer)
        back = [(by_column, "part"), (by_column, "asker")]
        chunks = (hashed, answers) | "Back" >> Meet(back, recall.match_contents, run)
        return (matched | Step(recall.settled), chunks) | beam.Flatten()
