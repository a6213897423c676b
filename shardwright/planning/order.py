"""The stratified shuffle.

One keyed hash orders the pictures of a class. Balancing keeps the first of them, or goes round them again. A record's
`place` in [0, 1) is (its rank in that sequence + a hashed fraction) / the sequence's length, and a split is sorted by
place, so any stretch of it has the split's class mix, and a picture's copies lie far apart.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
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

BUCKET_RECORDS = 100_000
SHARD_BYTES = 128 * 2**20
SHARD_RECORDS = 50_000  # the rows that a worker holds while it writes a shard
PARALLEL_SHARDS = 8  # for a split that can give each of them 16 records


def shuffle_hash(table: pa.Table, seed: int) -> hashing.Hashes:
    return hashing.keyed(hashing.of_text(table["key"]), seed, "order")


def _strata(table: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(table["split"], table["class_name"].fill_null(""), "/")


def ask_ranks(table: pa.Table, classes: Classes, seed: int) -> pa.Table:
    strata = _strata(table).filter(rows.in_play(table))
    return total_by(rows.put(pa.table({"stratum": strata}), weight=1), ["stratum"], weight="sum")


def _sizes(table: pa.Table, by_split: dict[str, NDArray[Any]]) -> NDArray[Any]:
    """For each row, its class's entry."""
    splits = rows.array(positions(table["split"], pa.array(by_split, pa.string())))
    sizes: NDArray[Any] = np.stack(list(by_split.values()))[splits, rows.array(table["label"])]
    return sizes


def apply_ranks(table: pa.Table, answers: pa.Table | None, classes: Classes, seed: int) -> pa.Table:
    """Gives every row its `rank` in its class, its `copies` and its final fate.

    Partitions must be ranges of `shuffle_hash`, lowest first.
    """
    rank, copies = np.zeros((2, len(table)), np.int64)
    playing = rows.in_play(table)
    if answers is not None:
        at = np.flatnonzero(playing)
        mine = table.select(["key", "split", "class_name", "label"]).take(at)
        mine = rows.put(mine, at=at, hash=shuffle_hash(mine, seed)).sort_by(
            [("hash", "ascending"), ("key", "ascending")]
        )
        at, strata = rows.array(mine["at"]), _strata(mine)
        rank[at] = rows.array(look_up(strata, answers, "stratum")["before"]) + sum_before(strata, np.ones_like(at))
        copies[at] = balance.copies(rank[at], _sizes(mine, classes.pictures), _sizes(mine, classes.records))
    table = rows.put(table, rank=rank, copies=copies)
    table = rows.put_where(table, playing & (copies == 0), fate="balanced_out", reason="its class has enough")
    return rows.put_where(table, copies > 0, fate=pc.if_else(table["deferred"], "deferred", "written"))


def records(table: pa.Table, classes: Classes, seed: int) -> Iterator[pa.Table]:
    """A row for each record, with its `copy` number from 1, its `place`, and the `bucket` of that; in batches."""
    table = rows.only(table, rows.array(table["copies"]) > 0)
    if not len(table):
        return
    ends = np.cumsum(rows.array(table["copies"]), dtype=np.int64)
    starts = ends - rows.array(table["copies"])
    pictures, length = _sizes(table, classes.pictures), _sizes(table, classes.records)
    hashes = hashing.keyed(hashing.of_text(table["key"]), seed, "place")
    buckets = np.array([bucket_count(int(counts.sum())) for counts in classes.records.values()])
    splits = rows.array(positions(table["split"], pa.array(classes.records, pa.string())))
    for first in range(0, int(ends[-1]), BUCKET_RECORDS):
        numbers = np.arange(first, min(first + BUCKET_RECORDS, int(ends[-1])))
        at = np.searchsorted(ends, numbers, side="right")
        copy = numbers - starts[at]
        fraction = hashing.fraction(hashing.mix(hashes[at] + copy.astype(np.uint64)))
        place = (copy * pictures[at] + rows.array(table["rank"])[at] + fraction) / length[at]
        within = np.minimum((place * buckets[splits[at]]).astype(np.int64), buckets[splits[at]] - 1)
        bucket = (np.cumsum(buckets) - buckets)[splits[at]] + within
        once_each = len(at) == len(table) == ends[-1]
        yield rows.put(table if once_each else table.take(at), copy=copy + 1, place=place, bucket=bucket)


def bucket_count(records: int) -> int:
    return math.ceil(records / BUCKET_RECORDS)


def shard_count(records: int, payload_bytes: int, asked: int | None) -> int:
    if asked is None:
        for_size = max(math.ceil(payload_bytes / SHARD_BYTES), math.ceil(records / SHARD_RECORDS))
        asked = min(MAX_SHARDS, max(for_size, min(PARALLEL_SHARDS, math.ceil(records / 16))))
    return min(asked, records)


@dataclass(frozen=True)
class Layout:
    """How the sorted splits are cut into shards. Buckets and shards are numbered on through the splits, in order."""

    records: dict[str, int]
    shards: dict[str, int]
    bucket_sizes: dict[int, int]

    def place(self, bucket: pa.Table) -> pa.Table:
        """Gives one bucket's records their `position` in the split, and the number of their shard as `target`."""
        split, number = bucket["split"][0].as_py(), bucket["bucket"][0].as_py()
        earlier = list(self.records)[: list(self.records).index(split)]
        start = sum(size for other, size in self.bucket_sizes.items() if other < number)
        start -= sum(self.records[name] for name in earlier)
        position = np.empty(len(bucket), np.int64)
        order = pc.sort_indices(bucket, [("place", "ascending"), ("key", "ascending"), ("copy", "ascending")])
        position[rows.array(order)] = start + np.arange(len(bucket))
        shard = position * self.shards[split] // self.records[split]
        return rows.put(bucket, position=position, target=shard + sum(self.shards[name] for name in earlier))

    def stem(self, split: str, position: int) -> str:
        """The name of the shard that holds this position, without its ending."""
        return f"{split}-{position * self.shards[split] // self.records[split]:05d}-of-{self.shards[split]:05d}"
