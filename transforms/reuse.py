"""Joining references with the earlier versions' rows, and with what killed runs left."""

from typing import NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from shardwright.history.draws import Past
from shardwright.sources.base import Source
from shardwright.stages import reuse
from shardwright.stages.run import Run
from shardwright.transforms.tables import Step, Work
from shardwright.transforms.tables.exchange import Meet, Regroup, Spread, Total, by_column, by_topic, partition_count


class Memory(NamedTuple):
    tables: beam.PCollection  # the new version's memory
    parts: AsSingleton  # enough partitions for it and the references


class Recall(beam.PTransform):
    """References to chunks in which only new content is still `pending`, and each row knows its previous split.

    Once applied, it has a `memory` if there are earlier splits to keep.
    """

    def __init__(self, source: Source | None, run: Run, past: Past) -> None:
        self._source, self._run, self._past = source, run, past
        self.memory: Memory | None = None

    def expand(self, references: beam.PCollection) -> beam.PCollection:
        run, past = self._run, self._past
        if run.parent is None and not run.leftovers:
            return references | Regroup(by_column, "chunk") if self._source else references

        files = references.pipeline | beam.Impulse() | Step(reuse.files, run, past, output=object)
        known = files | Spread() | Step(reuse.read_known, run)
        before = sum(run.parent.fates.values()) + run.parent.remembered + past.rows if run.parent else 0
        parts = AsSingleton(references | Step(len, output=int) | Total(sum, partition_count, before, output=int))

        by_key = (by_topic, reuse.by_key, parts)
        met = (references, known) | "By key" >> Meet([by_key, by_key], reuse.match_keys, run)
        matched = met | Step(reuse.inputs)
        if run.parent and run.recipe.split and not run.recipe.resplit:
            self.memory = Memory(met | Step(reuse.remembered), parts)
        hashed = (
            matched | Step(reuse.unsettled) | Regroup(by_column, "chunk") | Work(reuse.hash_chunk, self._source, run)
        )

        by_content = (by_topic, reuse.by_content, parts)
        asked = (hashed | Step(reuse.ask), known | Step(reuse.distinct_contents))
        answers = asked | "By content" >> Meet([by_content, by_content], reuse.answer)
        back = [(by_column, "part"), (by_column, "asker")]
        chunks = (hashed, answers) | "Back" >> Meet(back, reuse.match_contents, run)
        return (matched | Step(reuse.settled), chunks) | beam.Flatten()
