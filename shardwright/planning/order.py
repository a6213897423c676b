"""The stratified shuffle.

One keyed hash orders the images of a class. Balancing keeps the first of them, or goes round them again. A record's
`sort_key` in [0, 1) is (its rank in that sequence + a hashed fraction) / the sequence's length, and a split is sorted
by it, so any stretch of it has the split's class mix, and an image's copies lie far apart.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import hashing, rows, uniform
from shardwright.options.plan import MAX_SHARDS
from shardwright.planning import balance
from shardwright.planning.classes import Classes
from shardwright.planning.grouping import positions, sum_before, total_by

RANGE_RECORDS = 100_000
SHARD_BYTES = 128 * 2**20
SHARD_RECORDS = 50_000  # the rows that a worker holds while it writes a shard
PARALLEL_SHARDS = 8  # for a split that can give each of them 16 records


def shuffle_hash(table: pa.Table, seed: int) -> hashing.Hashes:
    return hashing.keyed(hashing.of_keys(table), seed, "order")


def _sorting(values: NDArray[Any], table: pa.Table, ties: Sequence[str]) -> NDArray[Any]:
    """The order of the values, and of equal ones by these columns. NumPy is faster where none are equal."""
    order = np.argsort(values)
    if np.diff(values[order]).all():
        return order
    keyed = rows.put(table.select(ties), value=values)
    return rows.array(pc.sort_indices(keyed, [(name, "ascending") for name in ("value", *ties)]))


def shuffled(table: pa.Table, seed: int) -> pa.Table:
    hashes = shuffle_hash(table, seed)
    return uniform.take(rows.put(table, hash=hashes), _sorting(hashes, table, ["key"]))


def _tiered(table: pa.Table) -> pa.Table:
    """The rows to rank, with their `stratum` and where they stood (`at`).

    A class is ranked by `tier` first. Without that column, all rows in play are in one tier.
    """
    if "tier" not in table.column_names:
        table = rows.put(table, tier=pa.array(np.zeros(len(table), np.int64), mask=~rows.in_play(table)))
    table = table.select([name for name in ("key", "key_hash", "split", "label", "tier") if name in table.column_names])
    table = rows.only(rows.put(table, at=np.arange(len(table))), table["tier"].is_valid())
    return rows.put(table, stratum=pc.binary_join_element_wise(table["split"], table["label"].cast(pa.string()), "/"))


def _lanes(table: pa.Table) -> pa.ChunkedArray:
    """A lane is one tier of one stratum."""
    return pc.binary_join_element_wise(table["tier"].cast(pa.string()), table["stratum"], "/")


def count_tiers(table: pa.Table) -> pa.Table:
    """The `weight` here of each tier of each split and class."""
    return total_by(rows.put(_tiered(table), weight=1), ["stratum", "split", "label", "tier"], weight="sum")


def count_strata(table: pa.Table, classes: Classes) -> pa.Table:
    """`count_tiers`, with the `images` and `records` of each split and class in the whole dataset."""
    counts = count_tiers(table)
    return rows.put(counts, images=sizes(counts, classes.images), records=sizes(counts, classes.records))


def sizes(table: pa.Table, by_split: dict[str, NDArray[Any]]) -> NDArray[Any]:
    """For each row, what `by_split` has for its split and label."""
    if not len(table):
        return np.zeros(0, np.int64)
    splits = rows.array(positions(table["split"], pa.array(by_split, pa.string())))
    found: NDArray[Any] = np.stack(list(by_split.values()))[splits, rows.array(table["label"])]
    return found


def ranks_in_strata(table: pa.Table, offsets: pa.Table, seed: int) -> pa.Table:
    """For each row to rank: where it stands (`at`), its `rank` by tier and then by hash, and its row of `offsets`.

    Partitions must be ranges of `shuffle_hash`, lowest first.
    """
    mine = shuffled(_tiered(table), seed)
    lanes = _lanes(mine)
    found = offsets.take(positions(lanes, _lanes(offsets)))
    ranks = rows.array(found["before"]) + sum_before(lanes, np.ones(len(mine), np.int64))
    return rows.put(found, at=mine["at"], rank=ranks)


def rank(table: pa.Table, offsets: pa.Table | None, seed: int) -> pa.Table:
    """Gives every row its `class_rank`, its `copies` and its final fate. Its `repeats`, if any, are its copies."""
    ranks, copies = np.zeros((2, len(table)), np.int64)
    if offsets is not None:
        found = ranks_in_strata(table, offsets, seed)
        at = rows.array(found["at"])
        ranks[at] = rows.array(found["rank"])
        copies[at] = balance.copies(ranks[at], rows.array(found["images"]), rows.array(found["records"]))
    playing = rows.in_play(table)
    copies = rows.array(table["repeats"]) if "repeats" in table.column_names else copies
    table = rows.put(table, class_rank=ranks, copies=copies)
    table = rows.put_where(table, playing & (copies == 0), fate="balanced_out", reason="its class has enough")
    return rows.put_where(table, copies > 0, fate=pc.if_else(table["deferred"], "deferred", "written"))


def records(table: pa.Table, classes: Classes, seed: int) -> Iterator[pa.Table]:
    """A row for each record, with its `copy` number from 1, its `sort_key` and its `sort_range`, in batches."""
    table = rows.only(table, rows.array(table["copies"]) > 0)
    copies, images = rows.array(table["copies"]), sizes(table, classes.images)
    # An image without a label of its own is repeated by itself, and not in rounds of a class.
    by_itself = rows.array(table["label"]) < 0
    length = np.where(by_itself, images * copies, sizes(table, classes.records))
    ranges = ranges_of(table, {split: int(counts.sum()) for split, counts in classes.records.items()})
    return in_rounds(table, Rounds(copies, rows.array(table["class_rank"]), images, length, *ranges), seed)


class Rounds(NamedTuple):
    """Where the records of each image stand in the sequence that goes round its class."""

    turns: NDArray[Any]  # how many records it gets, one in each round
    rank: NDArray[Any]  # its place in a round
    images: NDArray[Any]  # the length of a round
    length: NDArray[Any]  # and that of the sequence
    first_range: NDArray[Any]  # of the sort ranges of its split
    range_count: NDArray[Any]


def in_rounds(table: pa.Table, rounds: Rounds, seed: int, copies: NDArray[Any] | None = None) -> Iterator[pa.Table]:
    """The work of `records`. `copies` says which copy each record is, from 0, where that is not its round."""
    hashes = hashing.keyed(hashing.of_keys(table), seed, "place")
    ends, total = np.cumsum(rounds.turns, dtype=np.int64), int(rounds.turns.sum())
    for first in range(0, total, RANGE_RECORDS):
        numbers = np.arange(first, min(first + RANGE_RECORDS, total))
        at = np.searchsorted(ends, numbers, side="right")
        own = Rounds(*(column[at] for column in rounds))
        turn = numbers - (ends[at] - own.turns)
        copy = turn if copies is None else copies[numbers]
        fraction = hashing.fraction(hashing.mix(hashes[at] + copy.astype(np.uint64)))
        sort_key = (turn * own.images + own.rank + fraction) / own.length
        sort_range = own.first_range + np.minimum((sort_key * own.range_count).astype(np.int64), own.range_count - 1)
        once_each = len(at) == len(table) == total
        yield rows.put(table if once_each else table.take(at), copy=copy + 1, sort_key=sort_key, sort_range=sort_range)


def ranges_of(table: pa.Table, records: dict[str, int]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each row, the first sort range of its split, and how many that has: none, if `records` lacks the split."""
    counts = np.array([*map(range_count, records.values()), 0], np.int64)
    split = rows.array(positions(table["split"], pa.array(records, pa.string())), len(records))
    return (np.cumsum(counts) - counts)[split], counts[split]


def range_count(records: int) -> int:
    return math.ceil(records / RANGE_RECORDS)


def shard_count(records: int, payload_bytes: int, asked: int | None) -> int:
    if asked is None:
        for_size = max(math.ceil(payload_bytes / SHARD_BYTES), math.ceil(records / SHARD_RECORDS))
        asked = min(MAX_SHARDS, max(for_size, min(PARALLEL_SHARDS, math.ceil(records / 16))))
    return min(asked, records)


def shard_name(split: str, number: int, count: int) -> str:
    return f"{split}/{split}-{number:05d}-of-{count:05d}.tfrecord"


@dataclass(frozen=True)
class Sharding:
    """How the sorted splits are cut into shards. Sort ranges and shards are numbered through all splits."""

    records: dict[str, int]
    shards: dict[str, int]
    range_sizes: dict[int, int]
    kept: dict[str, int] = field(default_factory=dict)  # shards that come before these, and hold none of the records

    def ranges(self) -> pa.Table:
        """A row for each sort range, with all that `place` needs to know about the others."""
        found, first_range, first_shard = [], 0, 0
        long = any(self.records[split] > shards * SHARD_RECORDS for split, shards in self.shards.items())
        for split, records in self.records.items():
            shards, kept, start = self.shards[split], self.kept.get(split, 0), 0
            of_split = {"records": records, "shards": shards, "first_shard": first_shard, "long": long, "kept": kept}
            for number in range(first_range, first_range + range_count(records)):
                found.append({"sort_range": number, "start": start, **of_split})
                start += self.range_sizes.get(number, 0)
            first_range, first_shard = first_range + range_count(records), first_shard + shards
        return pa.Table.from_pylist(found)


def place(sort_range: pa.Table, bounds: dict[str, int]) -> pa.Table:
    """Gives one sort range's records their `position` in the split, their `shard` and its `shard_number`.

    `bounds` is the range's row of `Sharding.ranges`.
    """
    split, shards = sort_range["split"][0].as_py(), bounds["shards"]
    position = np.empty(len(sort_range), np.int64)
    order = _sorting(rows.array(sort_range["sort_key"]), sort_range, ["key", "copy"])
    position[order] = bounds["start"] + np.arange(len(sort_range))
    shard = position * shards // bounds["records"]
    numbers = range(shard.min(), shard.max() + 1)
    names = pa.array([shard_name(split, bounds["kept"] + number, bounds["kept"] + shards) for number in numbers])
    return rows.put(
        sort_range, position=position, shard=names.take(shard - numbers[0]), shard_number=shard + bounds["first_shard"]
    )
