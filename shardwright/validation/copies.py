"""Identical pictures, parted groups and near copies: the checks that compare rows of different partitions.

All three share one exchange. A row goes once to each partition that owns one of its topics (its pixel hash, its group,
its perceptual buckets), and each partition judges only the topics that it owns.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import hashing, rows
from shardwright.format.splits import TRAIN
from shardwright.validation import near
from shardwright.validation.summary import EXAMPLES, Picture, Summary, pictures
from shardwright.validation.survey import by_channel, is_written

Integers = NDArray[np.int64]

_SIDE_BY_SIDE = 4  # pictures shown of one set
_SENT = (*Picture._fields, "pixel_hash", "group", "signature", "amplitude", "lot", "parts")


def _codes(column: pa.ChunkedArray) -> Integers:
    """Equal numbers for equal values."""
    return rows.array(column.combine_chunks().dictionary_encode("encode").indices).astype(np.int64)


def _cells(*codes: NDArray[Any]) -> tuple[Integers, Integers]:
    """Each row's place among the rows with the same codes, in the table's order, and how many those are."""
    order = np.lexsort(codes)
    starts = np.flatnonzero(np.r_[True, np.any([code[order][1:] != code[order][:-1] for code in codes], axis=0)])
    sizes = np.diff(np.r_[starts, len(order)])
    place, size = np.empty((2, len(order)), np.int64)
    place[order], size[order] = np.arange(len(order)) - np.repeat(starts, sizes), np.repeat(sizes, sizes)
    return place, size


def _owners(table: pa.Table, parts: int) -> tuple[Integers, Integers]:
    """The partition that owns each row's picture, and its group: -1 without one, or if the row is not written."""
    grouped = np.flatnonzero(rows.array(pc.and_(table["group"].is_valid(), table["written"])))
    groups = np.full(len(table), -1)
    groups[grouped] = hashing.part_of(hashing.of_text(table["group"].take(grouped)), parts)
    return hashing.part_of(hashing.of_digests(table["pixel_hash"]), parts), groups


def _buckets(table: pa.Table, parts: int) -> tuple[Integers, Integers, Integers]:
    """The rows that take part in the search for near copies, each with a bucket and that bucket's owner."""
    at = np.flatnonzero(rows.array(table["searched"]))
    members, buckets = near.buckets(near.signatures(table)[at], _held_out(table)[at])
    return at[members], buckets, hashing.part_of(hashing.mix(buckets.astype(np.uint64)), parts)


def _held_out(table: pa.Table) -> NDArray[np.bool_]:
    return rows.array(pc.not_equal(table["split"], TRAIN))


def address(table: pa.Table, scale: int, search: bool) -> pa.Table | None:
    """The rows to compare, each with its destination in `to`, from a partition in the order of `by_rank`.

    Of identical rows two are sent, whose `weight` stands for all. `search` asks for near copies as well.
    """
    table = rows.only(table, is_written(table) | rows.array(pc.equal(table["fate"], "balanced_out"), False))
    if not len(table):
        return None
    written, splits = is_written(table), _codes(table["split"])
    colour = (by_channel(table, "sum", 3) / scale).astype(np.float32)
    place, size = _cells(_codes(table["pixel_hash"]), splits, rows.array(table["label"], -1), written)
    amplitude = rows.array(table["amplitude"], 0) / np.float32(scale)
    table = rows.put(
        table.select(_SENT),
        written=written,
        weight=np.select([place == 0, place == 1], [np.maximum(size - 1, 1), 1], 0),
        searched=search & written & (place == 0) & near.has_pattern(amplitude, colour),
        amplitude=amplitude,
        **{name: colour[:, channel] for channel, name in enumerate(near.COLOUR)},
    )
    parts = table["parts"][0].as_py()
    picture, group = _owners(table, parts)
    by_picture = np.flatnonzero(place < 2)
    by_group = np.flatnonzero((group >= 0) & (_cells(_codes(table["group"]), splits, written)[0] == 0))
    by_bucket, _, bucket = _buckets(table, parts)
    sent = [by_picture * parts + picture[by_picture], by_group * parts + group[by_group], by_bucket * parts + bucket]
    at, to = np.divmod(np.unique(np.concatenate(sent)), parts)
    return rows.put(table.take(at), to=to)


def compare(table: pa.Table) -> Summary:
    """What the rows that were sent to one partition show."""
    table = table.take(np.argsort(rows.array(table["lot"])))
    part, parts = table["part"][0].as_py(), table["parts"][0].as_py()
    written, weight, labels = rows.array(table["written"]), rows.array(table["weight"]), rows.array(table["label"], -1)
    same, splits = _codes(table["pixel_hash"]), _codes(table["split"])
    picture, group = _owners(table, parts)
    mine = (picture == part) & (weight > 0)
    summary = Summary()

    def find(topic: str, among: NDArray[np.bool_], sets: Integers, differing: NDArray[Any]) -> None:
        """Counts the sets whose rows differ in something, and picks one row for each value that they have."""
        at = np.flatnonzero(among & (np.bincount(sets)[sets] > 1))
        if len(at):
            shown = at[_cells(sets[at], differing[at])[0] == 0]
            place, size = _cells(sets[shown])
            firsts = shown[(place == 0) & (size > 1)]
            summary.counts[topic] = len(firsts)
            summary.counts[topic, "rows"] = int(weight[at][np.isin(sets[at], sets[firsts])].sum())
            for first in firsts[:EXAMPLES]:
                members = pictures(
                    table, shown[sets[shown] == sets[first]][: 2 if topic == "duplicate" else _SIDE_BY_SIDE]
                )
                summary.pick(topic, EXAMPLES, [((table["lot"][first].as_py(),), sorted(members, key=_train_first))])

    find("duplicate", mine, same, np.arange(len(table)))
    find("label_conflict", mine & (labels >= 0), same, labels)
    find("leak", mine & written, same, splits)
    find("group_leak", group == part, _codes(table["group"]), splits)

    at, buckets, owners = _buckets(table, parts)
    at, buckets = at[owners == part], buckets[owners == part]
    # Several partitions may each have sent the same picture, which must not fill a bucket.
    once = _cells(buckets, same[at], _held_out(table)[at])[0] == 0
    copy, original = near.matches(table, at[once], buckets[once], _held_out(table), same)
    # One picture may be matched in buckets of several partitions.
    identity = hashing.of_digests(table["pixel_hash"])
    summary.see("near_leak", identity[copy])
    for pair in np.stack([original, copy], 1)[np.argsort(identity[copy])[:EXAMPLES]]:
        summary.pick("near_leak", EXAMPLES, [(tuple(identity[pair[::-1]].tolist()), pictures(table, pair))])
    return summary


def _train_first(picture: Picture) -> tuple[bool, str]:
    return picture.split != TRAIN, picture.key
