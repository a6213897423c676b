"""The stratified shuffle.

One keyed hash orders the images of a class. Balancing keeps the first of them, or goes round them again. A record's
`sort_key` in [0, 1) is (its rank in that sequence + a hashed fraction) / the sequence's length, and a split is sorted
by it, so any stretch of it has the split's class mix, and an image's copies lie far apart.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import hashing, rows
from shardwright.options.plan import MAX_SHARDS
from shardwright.planning import balance
from shardwright.planning.classes import Classes
from shardwright.planning.grouping import look_up, positions, sum_before, total_by

RANGE_RECORDS = 100_000
SHARD_BYTES = 128 * 2**20
SHARD_RECORDS = 50_000  # the rows that a worker holds while it writes a shard
PARALLEL_SHARDS = 8  # for a split that can give each of them 16 records


def shuffle_hash(table: pa.Table, seed: int) -> hashing.Hashes:
    return hashing.keyed(hashing.of_text(table["key"]), seed, "order")


def shuffled(table: pa.Table, seed: int) -> pa.Table:
    return rows.put(table, hash=shuffle_hash(table, seed)).sort_by([("hash", "ascending"), ("key", "ascending")])


def place_hash(table: pa.Table, seed: int) -> hashing.Hashes:
    return hashing.keyed(hashing.of_text(table["key"]), seed, "place")


def strata(table: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(table["split"], table["label"].cast(pa.string()), "/")


def count_strata(table: pa.Table, classes: Classes) -> pa.Table:
    """For each split and class, its `weight` here, and its `images` and `records` in the whole dataset."""
    table = rows.only(table.select(["split", "label"]), rows.in_play(table))
    counts = total_by(rows.put(table, weight=1), table.column_names, weight="sum")
    whole = {name: sizes(counts, getattr(classes, name)) for name in ("images", "records")}
    return pa.table({"stratum": strata(counts), "weight": counts["weight"], **whole})


def sizes(table: pa.Table, by_split: dict[str, NDArray[Any]]) -> NDArray[Any]:
    """For each row, its class's entry."""
    if not len(table):
        return np.zeros(0, np.int64)
    splits = rows.array(positions(table["split"], pa.array(by_split, pa.string())))
    found: NDArray[Any] = np.stack(list(by_split.values()))[splits, rows.array(table["label"])]
    return found


def rank(table: pa.Table, offsets: pa.Table | None, seed: int) -> pa.Table:
    """Gives every row its `class_rank`, its `copies` and its final fate.

    Partitions must be ranges of `shuffle_hash`, lowest first.
    """
    ranks, copies = np.zeros((2, len(table)), np.int64)
    if offsets is not None:
        at = np.flatnonzero(rows.in_play(table))
        mine = shuffled(rows.put(table.select(["key", "split", "label"]).take(at), at=at), seed)
        at, stratum = rows.array(mine["at"]), strata(mine)
        found = look_up(stratum, offsets, "stratum")
        ranks[at] = rows.array(found["before"]) + sum_before(stratum, np.ones_like(at))
        copies[at] = balance.copies(ranks[at], rows.array(found["images"]), rows.array(found["records"]))
    return with_copies(table, ranks, copies)


def with_copies(table: pa.Table, ranks: NDArray[Any], copies: NDArray[Any]) -> pa.Table:
    """`copies` are as dealt round each class. The rows' own `repeats` take their place, if they have any."""
    playing = rows.in_play(table)
    copies = rows.array(table["repeats"]) if "repeats" in table.column_names else copies
    table = rows.put(table, class_rank=ranks, copies=copies)
    table = rows.put_where(table, playing & (copies == 0), fate="balanced_out", reason="its class has enough")
    return rows.put_where(table, copies > 0, fate=pc.if_else(table["deferred"], "deferred", "written"))


def records(table: pa.Table, classes: Classes, seed: int) -> Iterator[pa.Table]:
    """A row for each record, with its `copy` number from 1, its `sort_key` and its `sort_range`, in batches."""
    table = rows.only(table, rows.array(table["copies"]) > 0)
    if not len(table):
        return
    ends = np.cumsum(rows.array(table["copies"]), dtype=np.int64)
    starts = ends - rows.array(table["copies"])
    images = sizes(table, classes.images)
    # An image without a label of its own is repeated by itself, and not in rounds of a class.
    by_itself = rows.array(table["label"]) < 0
    length = np.where(by_itself, images * rows.array(table["copies"]), sizes(table, classes.records))
    hashes = place_hash(table, seed)
    ranges = np.array([range_count(int(counts.sum())) for counts in classes.records.values()])
    splits = rows.array(positions(table["split"], pa.array(classes.records, pa.string())))
    for first in range(0, int(ends[-1]), RANGE_RECORDS):
        numbers = np.arange(first, min(first + RANGE_RECORDS, int(ends[-1])))
        at = np.searchsorted(ends, numbers, side="right")
        copy = numbers - starts[at]
        fraction = hashing.fraction(hashing.mix(hashes[at] + copy.astype(np.uint64)))
        sort_key = (copy * images[at] + rows.array(table["class_rank"])[at] + fraction) / length[at]
        within = np.minimum((sort_key * ranges[splits[at]]).astype(np.int64), ranges[splits[at]] - 1)
        sort_range = (np.cumsum(ranges) - ranges)[splits[at]] + within
        once_each = len(at) == len(table) == ends[-1]
        yield rows.put(table if once_each else table.take(at), copy=copy + 1, sort_key=sort_key, sort_range=sort_range)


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
            of_split = {"records": records, "shards": self.shards[split], "first_shard": first_shard, "long": long}
            of_split["kept"], start = self.kept.get(split, 0), 0
            for number in range(first_range, first_range + range_count(records)):
                found.append({"sort_range": number, "start": start, **of_split})
                start += self.range_sizes.get(number, 0)
            first_range, first_shard = first_range + range_count(records), first_shard + self.shards[split]
        return pa.Table.from_pylist(found)


def place(sort_range: pa.Table, bounds: dict[str, int]) -> pa.Table:
    """Gives one sort range's records their `position` in the split, their `shard` and its `shard_number`.

    `bounds` is the range's row of `Sharding.ranges`.
    """
    split, shards = sort_range["split"][0].as_py(), bounds["shards"]
    position = np.empty(len(sort_range), np.int64)
    order = pc.sort_indices(sort_range, [("sort_key", "ascending"), ("key", "ascending"), ("copy", "ascending")])
    position[rows.array(order)] = bounds["start"] + np.arange(len(sort_range))
    shard = position * shards // bounds["records"]
    numbers = range(shard.min(), shard.max() + 1)
    names = pa.array([shard_name(split, bounds["kept"] + number, bounds["kept"] + shards) for number in numbers])
    return rows.put(
        sort_range, position=position, shard=names.take(shard - numbers[0]), shard_number=shard + bounds["first_shard"]
    )
