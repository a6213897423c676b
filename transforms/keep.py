"""KeepShards: balancing in favour of what is stored, and choosing the shards that stay."""

from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.format import digests
from shardwright.options.plan import PlanOptions
from shardwright.planning import grouping, keeping
from shardwright.stages.plan import keep
from shardwright.stages.run.previous import Previous
from shardwright.transforms.operations.exchange import (
    Join,
    JoinBack,
    Reduce,
    Repartition,
    Summarise,
    by_hash,
    partition_count,
    redistribute,
)
from shardwright.transforms.operations.maps import Amend, Apply, Generate, PCollections

_RECORD = (*digests.RECORD, "fate")
_TIERS = ("split", "label", "tier")
_DEAL = ("fate", "reason", "deferred", "copies", "repeats", "class_images", "class_records")
_STORED = ("split", "copies", "stored_shards")


class KeepShards(beam.PTransform):
    """(labelled partitions, the Classes) to (partitions of `rows.RANKED` that know their fresh copies, one Kept)."""

    def __init__(self, options: PlanOptions, previous: Previous) -> None:
        self._options, self._previous = options, previous

    def expand(self, inputs: PCollections) -> PCollections:
        rows, classes, seed, previous = inputs[0], AsSingleton(inputs[1]), self._options.seed, self._previous
        stored = keep.manifest_of(previous).shards()
        rows = rows | FindStored(previous, sum(shard.count for _, shard in stored))
        rows = rows | Amend(keeping.prefer, classes, len(stored), columns=("label", "fate", *_STORED))
        rows = rows | "Deal copies" >> _Rank(keeping.deal, seed, _DEAL)

        suspects = rows.pipeline | beam.Impulse() | Generate(keep.suspects, previous, output=int)
        damaged = redistribute(suspects) | Generate(keep.damaged, previous, output=int, pool=True)
        tallies = rows | Apply(keeping.tally, columns=(*_STORED, "payload_size", "attached_size"), output=keeping.Tally)
        known = classes, AsList(damaged), self._options.shards, previous
        kept = tallies | Reduce(keep.decide, *known, merge=keeping.merge, output=keeping.Kept)

        rows = rows | Amend(keeping.mark, AsSingleton(kept), columns=_STORED)
        return rows | "Rank fresh" >> _Rank(keeping.rank_fresh, seed), kept


class FindStored(beam.PTransform):
    """Partitions to partitions in which each image knows the shards that hold it unchanged."""

    def __init__(self, previous: Previous, stored_records: int) -> None:
        self._previous, self._stored_records = previous, stored_records

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        lengths, previous = rows | Apply(len, columns=("label",), output=int), self._previous
        count = AsSingleton(lengths | Reduce(partition_count, self._stored_records, merge=sum, output=int))
        files = rows.pipeline | beam.Impulse() | Generate(keep.listings, previous, output=tuple[str, int])
        stored = redistribute(files) | Generate(keep.read_stored, previous, count)
        wanted, by_digest = rows | Summarise(keeping.wanted, columns=_RECORD, count=count), by_hash(keeping.digest)
        found = (wanted, stored) | Join([by_digest, by_digest], keeping.find)
        return (rows, found) | JoinBack(keeping.note_found, columns=_RECORD)


class _Rank(beam.PTransform):
    """Amends each partition by `function(partition, where its tiers start in their classes, seed)`."""

    def __init__(self, function: Any, seed: int, columns: tuple[str, ...] = ()) -> None:
        self._function, self._seed, self._columns = function, seed, ("key", *_TIERS, *columns)

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        counts = rows | Summarise(keeping.count_tiers, columns=_TIERS)
        offsets = counts | Repartition(by_hash(grouping.stratum_hash)) | Apply(keeping.tier_offsets)
        return (rows, offsets) | JoinBack(self._function, self._seed, columns=self._columns)
