"""KeepShards: balancing in favour of what is stored, and choosing the shards that stay."""

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from shardwright.format import digests
from shardwright.options.plan import PlanOptions
from shardwright.planning import grouping, keeping, order
from shardwright.stages.plan import keep
from shardwright.stages.run.previous import Previous
from shardwright.transforms.operations.exchange import Join, JoinBack, Reduce, Repartition, Summarise, redistribute
from shardwright.transforms.operations.maps import Amend, Apply, Generate, Lengths, PCollections
from shardwright.transforms.operations.routing import by_hash, partition_count

_RECORD = (*digests.RECORD, "fate")
_TIERS = ("split", "label", "tier")
_RANK = ("key", *_TIERS, "fate", "reason", "deferred", "copies", "repeats")
_STORED = ("split", "copies", "stored_shards")


class KeepShards(beam.PTransform):
    """(labelled partitions, the Classes) to (partitions of `rows.RANKED` that know their fresh copies, one Kept)."""

    def __init__(self, options: PlanOptions, previous: Previous) -> None:
        self._options, self._previous = options, previous

    def expand(self, inputs: PCollections) -> PCollections:
        rows, decided = inputs
        classes, seed, previous = AsSingleton(decided), self._options.seed, self._previous
        by_stratum = by_hash(grouping.stratum_hash)
        stored = keep.manifest_of(previous).shards()
        rows = rows | FindStored(previous, sum(shard.count for _, shard in stored))
        rows = rows | Amend(keeping.prefer, classes, len(stored), columns=("label", "fate", *_STORED))
        counts = rows | Summarise(order.count_strata, classes, columns=_TIERS)
        offsets = counts | "Tiers by class" >> Repartition(by_stratum) | Apply(grouping.offsets)
        rows = (rows, offsets) | JoinBack(order.rank, seed, columns=_RANK)

        suspects = rows.pipeline | beam.Impulse() | Generate(keep.suspects, previous, output=int)
        damaged = redistribute(suspects) | Generate(keep.damaged, previous, output=int, pool=True)
        tallies = rows | Apply(keeping.tally, columns=(*_STORED, "payload_size", "attached_size"), output=keeping.Tally)
        known = classes, AsList(damaged), self._options.shards, previous
        kept = tallies | Reduce(keep.decide, *known, merge=keeping.merge, output=keeping.Kept)

        rows = rows | Amend(keeping.mark, AsSingleton(kept), columns=_STORED)
        counts = rows | Summarise(order.count_tiers, columns=_TIERS)
        offsets = counts | "Fresh by class" >> Repartition(by_stratum) | Apply(keeping.fresh_offsets)
        return (rows, offsets) | JoinBack(keeping.rank_fresh, seed, columns=("key", *_TIERS)), kept


class FindStored(beam.PTransform):
    """Partitions to partitions in which each image knows the shards that hold it unchanged."""

    def __init__(self, previous: Previous, stored_records: int) -> None:
        self._previous, self._stored_records = previous, stored_records

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        previous = self._previous
        lengths = rows | Lengths()
        count = AsSingleton(lengths | Reduce(partition_count, self._stored_records, merge=sum, output=int))
        files = rows.pipeline | beam.Impulse() | Generate(keep.listings, previous, output=tuple[str, int])
        stored = redistribute(files) | Generate(keep.read_stored, previous, count)
        wanted = rows | Summarise(keeping.wanted, columns=_RECORD, count=count)
        found = (wanted, stored) | Join([by_hash(keeping.digest)] * 2, keeping.find)
        return (rows, found) | JoinBack(keeping.note_found, columns=_RECORD)
