"""--keep-shards: which of the previous version's shards stay, and how the other records are ordered.

Each image learns which shard holds each of its copies, if they are stored exactly as they would be written now.
Balancing prefers those. A shard stays when the plan wants every record in it, and all other records are `fresh`: they
get a stratified shuffle of their own, and shards after the kept ones.

Shards of the previous version are known by their number in its manifest, through all splits.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import digests, hashing, lists, rows
from shardwright.format.manifest import Manifest
from shardwright.options.plan import MAX_SHARDS
from shardwright.planning import order
from shardwright.planning.classes import Classes
from shardwright.planning.grouping import look_up, offsets, positions, total_by

# A split may have this many shards beyond those of an even cut, or as many again if that is more.
SPARE_SHARDS = 16
# Balancing keeps the images of early shards first, in this many steps, so that what it drops breaks few shards.
_TIERS = 16

# A record of the previous version. Only a first copy has the offsets, of the record and of its payload.
STORED = pa.schema(
    [
        ("digest", pa.uint64()),
        ("copy", pa.int64()),
        ("stored_shard", pa.int32()),
        ("stored_offset", pa.int64()),
        ("stored_payload_offset", pa.int64()),
    ]
)
# What an image learns. `stored_shards` has an entry for each copy, which is -1 where that copy is not known.
_FOUND = pa.schema([("stored_shards", pa.list_(pa.int32())), *list(STORED)[3:]])
# What the order of the fresh records needs, and records themselves do not.
FRESH = ("fresh_copies", "fresh_rank", "fresh_images", "first_range", "range_count")


def wanted(table: pa.Table) -> pa.Table:
    return pa.table({"digest": digests.of_records(rows.only(table, rows.in_play(table)))})


def digest(table: pa.Table) -> hashing.Hashes:
    return rows.array(table["digest"])


def find(sought: pa.Table | None, stored: pa.Table | None) -> pa.Table:
    """Those of the sought images that are stored, with the columns of `_FOUND`."""
    if sought is None or stored is None:
        return pa.table({})
    stored = rows.put(stored, image=positions(stored["digest"], sought["digest"]))
    stored = rows.only(stored, stored["image"].is_valid())
    image, copy = rows.array(stored["image"]), rows.array(stored["copy"])
    lengths = np.zeros(len(sought), np.int64)
    np.maximum.at(lengths, image, copy)
    starts, shards = np.cumsum(lengths) - lengths, np.full(lengths.sum(), -1, np.int32)
    shards[starts[image] + copy - 1] = rows.array(stored["stored_shard"])
    first = look_up(sought["digest"], stored.filter(copy == 1), "digest")
    found = rows.put(
        sought.select(["digest", "origin"]),
        stored_shards=lists.of_lengths(lengths, pa.array(shards)),
        **{name: first[name] for name in _FOUND.names[1:]},
    )
    return found.filter(lengths > 0)


def note_found(table: pa.Table, found: pa.Table | None) -> pa.Table:
    if found is None:
        return rows.put(table, **{column.name: pa.nulls(len(table), column.type) for column in _FOUND})
    found = look_up(pa.chunked_array([digests.of_records(table)]), found, "digest")
    return rows.put(table, **{name: found[name] for name in _FOUND.names})


def _spread(lengths: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For lists of these lengths, end to end: each item's list, and its place in that."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]


def _shard_of(table: pa.Table, image: NDArray[Any], copy: NDArray[Any]) -> NDArray[np.int64]:
    """The shard that holds each of these copies, which count from 0, or -1."""
    lengths = lists.lengths(table["stored_shards"])
    shards = np.append(rows.array(pc.list_flatten(table["stored_shards"])), -1).astype(np.int64)
    return shards[np.where(copy < lengths[image], (np.cumsum(lengths) - lengths)[image] + copy, -1)]


def prefer(table: pa.Table, classes: Classes, stored_shards: int) -> pa.Table:
    """Gives the rows in play a `tier`. Records are dealt round a class, and the lower tiers get the last round."""
    playing = rows.in_play(table)
    mine = rows.only(table.select(["split", "label"]), playing)
    whole_rounds = order.sizes(mine, classes.records) // order.sizes(mine, classes.images)
    shard = _shard_of(table, np.flatnonzero(playing), whole_rounds)  # of the copy that the last round would give
    tier = np.zeros(len(table), np.int64)
    tier[playing] = np.where(shard < 0, _TIERS, shard * _TIERS // max(stored_shards, 1))
    return rows.put(table, tier=pa.array(tier, mask=~playing))


@dataclass
class Tally:
    """The records that the plan wants, and their sizes."""

    records: Counter[int] = field(default_factory=Counter)  # by the shard that holds them
    stored_bytes: Counter[int] = field(default_factory=Counter)  # of their payloads
    split_bytes: Counter[str] = field(default_factory=Counter)  # of all payloads


def tally(table: pa.Table) -> Tally:
    copies, sizes = rows.array(table["copies"]).astype(np.int64), rows.stored_sizes(table)
    image, copy = _spread(copies)
    placed = pa.table({"shard": _shard_of(table, image, copy), "records": np.ones_like(image), "bytes": sizes[image]})
    held = total_by(placed, ["shard"], records="sum", bytes="sum")
    splits = total_by(pa.table({"split": table["split"], "bytes": copies * sizes}), ["split"], bytes="sum")

    def counter(table: pa.Table, key: str, value: str) -> Counter[Any]:
        return Counter(dict(zip(table[key].to_pylist(), table[value].to_pylist(), strict=True)))

    return Tally(counter(held, "shard", "records"), counter(held, "shard", "bytes"), counter(splits, "split", "bytes"))


def merge(tallies: Iterable[Tally]) -> Tally:
    merged = Tally()
    for more in tallies:
        merged.records.update(more.records)
        merged.stored_bytes.update(more.stored_bytes)
        merged.split_bytes.update(more.split_bytes)
    return merged


@dataclass(frozen=True)
class Kept:
    """The shards that stay, and how the fresh records are cut."""

    shards: dict[str, list[int]]  # by split, the numbers of those that stay; they become its first shards
    fresh_records: dict[str, int]  # of the splits that have any
    fresh_shards: dict[str, int]
    damaged: list[str]  # files that would have stayed
    reshuffled_because: str | None = None

    @property
    def count(self) -> int:
        return sum(map(len, self.shards.values()))

    def names(self) -> dict[int, str]:
        """Each kept shard's file in the new version."""
        return {
            number: order.shard_name(split, at, len(numbers) + self.fresh_shards.get(split, 0))
            for split, numbers in self.shards.items()
            for at, number in enumerate(numbers)
        }

    def sharding(self, range_sizes: dict[int, int]) -> order.Sharding:
        kept = {split: len(numbers) for split, numbers in self.shards.items()}
        return order.Sharding(self.fresh_records, self.fresh_shards, range_sizes, kept)


def decide(wanted: Tally, classes: Classes, previous: Manifest, damaged: Collection[int], asked: int | None) -> Kept:
    """`asked` is --shards, which sets the size of new shards as it does for an even cut."""
    stored = previous.shards()
    records = {split: int(counts.sum()) for split, counts in classes.records.items()}
    even = {split: order.shard_count(count, wanted.split_bytes[split], asked) for split, count in records.items()}
    whole = [number for number, (_, shard) in enumerate(stored) if wanted.records[number] == shard.count]
    lost = [stored[number][1].file for number in sorted(damaged)]
    kept = {split: [n for n in whole if stored[n][0] == split and n not in damaged] for split in records}

    fresh_records, fresh_shards = {}, {}
    for split, numbers in kept.items():
        if count := records[split] - sum(wanted.records[number] for number in numbers):
            size = wanted.split_bytes[split] - sum(wanted.stored_bytes[number] for number in numbers)
            share = max(count / records[split], size / max(wanted.split_bytes[split], 1))
            fresh_records[split], fresh_shards[split] = count, min(count, math.ceil(share * even[split]))
    for split, more in fresh_shards.items():
        if (total := len(kept[split]) + more) > min(even[split] + max(even[split], SPARE_SHARDS), MAX_SHARDS):
            reason = f"small shards piled up: {split} would have had {total:,}, where {even[split]:,} are enough"
            return Kept({}, records, even, lost, reason)
    return Kept({split: numbers for split, numbers in kept.items() if numbers}, fresh_records, fresh_shards, lost)


def mark(table: pa.Table, kept: Kept) -> pa.Table:
    """Gives each image its `fresh_copies`, and the `kept_shard` of its first copy if that stays.

    Those with fresh copies get the one `tier`, so that they are ranked among themselves.
    """
    names, copies = kept.names(), rows.array(table["copies"]).astype(np.int64)
    image, copy = _spread(copies)
    is_fresh = ~np.isin(_shard_of(table, image, copy), list(names))
    counts = np.bincount(image[is_fresh], minlength=len(table))
    first = np.where(copies > 0, _shard_of(table, np.arange(len(table)), np.zeros_like(copies)), -1)
    at = positions(pa.chunked_array([first]), pa.array(names, pa.int64()))
    first_range, range_count = order.ranges_of(table, kept.fresh_records)
    return rows.put(
        table,
        fresh_copies=lists.of_lengths(counts, pa.array(copy[is_fresh], pa.int32())),
        kept_shard=pa.array(names.values(), pa.string()).take(at),
        tier=pa.array(np.zeros(len(table), np.int64), mask=counts == 0),
        first_range=first_range,
        range_count=range_count,
    )


def fresh_offsets(counts: pa.Table) -> pa.Table:
    """`offsets`, with the `images` of each stratum that have fresh copies."""
    totals = total_by(counts, ["stratum"], weight="sum")
    return offsets(rows.put(counts, images=look_up(counts["stratum"], totals, "stratum")["weight"]))


def rank_fresh(table: pa.Table, starts: pa.Table | None, seed: int) -> pa.Table:
    """`starts` is this partition's part of `fresh_offsets`."""
    ranks, images = np.zeros((2, len(table)), np.int64)
    if starts is not None:
        found = order.ranks_in_strata(table, starts, seed)
        at = rows.array(found["at"])
        ranks[at], images[at] = rows.array(found["rank"]), rows.array(found["images"])
    return rows.put(table, fresh_rank=ranks, fresh_images=images)


def records(table: pa.Table, classes: Classes, seed: int) -> Iterator[pa.Table]:
    """The records that have to be written, as `order.records` gives them: all, unless the rows have been marked.

    Where each image has one record and no shard stays, the order is that of a build without --keep-shards.
    """
    if "fresh_copies" not in table.column_names:
        return order.records(table, classes, seed)
    table = rows.only(table, table["fresh_images"].cast(pa.bool_()))
    turns, copies = lists.lengths(table["fresh_copies"]), pc.list_flatten(table["fresh_copies"])
    rank, images, first_range, range_count = (rows.array(table[name]) for name in FRESH[1:])
    rounds = order.Rounds(turns, rank, images, turns * images, first_range, range_count)
    table = table.select([name for name in table.column_names if name not in (*FRESH, "stored_shards")])
    return order.in_rounds(table, rounds, seed, rows.array(copies).astype(np.int64))
