"""Comparing rows of different partitions: identical images, groups in several splits, and near copies.

All three share one shuffle. Each pixel hash, group and signature bucket is owned by one partition. `candidates` sends a
row to the owners of its own, and `compare` counts only what its partition owns, so nothing is counted twice.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import hashing, rows
from shardwright.format.splits import TRAIN
from shardwright.validation.statistics import near_copies
from shardwright.validation.statistics.near_copies import Integers
from shardwright.validation.statistics.summary import EXAMPLES, ImageRow, Summary, image_rows
from shardwright.validation.statistics.survey import SAMPLE_ORDER, by_channel, is_written

_SIDE_BY_SIDE = 4  # the most images shown in one example
_SENT = (*ImageRow._fields, "pixel_hash", "group", "signature", "amplitude", SAMPLE_ORDER.name, "partition_count")


def _codes(column: pa.ChunkedArray) -> Integers:
    """The column dictionary-encoded: an integer for each distinct value, null included."""
    return rows.array(column.combine_chunks().dictionary_encode("encode").indices).astype(np.int64)


def _row_numbers(*codes: NDArray[Any]) -> tuple[Integers, Integers]:
    """Groups the rows by their codes, and gives each row's number within its group, from 0, and that group's size."""
    order = np.lexsort(codes)
    starts = np.flatnonzero(np.r_[True, np.any([code[order][1:] != code[order][:-1] for code in codes], axis=0)])
    sizes = np.diff(np.r_[starts, len(order)])
    number, size = np.empty((2, len(order)), np.int64)
    number[order], size[order] = np.arange(len(order)) - np.repeat(starts, sizes), np.repeat(sizes, sizes)
    return number, size


def _owners(table: pa.Table, parts: int) -> tuple[Integers, Integers]:
    """The partitions that own each row's pixel hash and its group. The second is -1 if ungrouped or not written."""
    grouped = np.flatnonzero(rows.array(pc.and_(table["group"].is_valid(), table["written"])))
    groups = np.full(len(table), -1)
    groups[grouped] = hashing.part_of(hashing.of_text(table["group"].take(grouped)), parts)
    return hashing.part_of(hashing.of_digests(table["pixel_hash"]), parts), groups


def _buckets(table: pa.Table, parts: int) -> tuple[Integers, Integers, Integers]:
    """The rows that take part in the search for near copies, each with a bucket and that bucket's owner."""
    at = np.flatnonzero(rows.array(table["searched"]))
    members, buckets = near_copies.buckets(near_copies.signatures(table)[at], _held_out(table)[at])
    return at[members], buckets, hashing.part_of(hashing.mix(buckets.astype(np.uint64)), parts)


def _held_out(table: pa.Table) -> NDArray[np.bool_]:
    return rows.array(pc.not_equal(table["split"], TRAIN))


def candidates(table: pa.Table, scale: int, search: bool) -> pa.Table | None:
    """The rows to compare, once for each `destination`, from a partition that `in_sample_order` has sorted.

    Of identical rows only two are sent, whose weights add up to their number. `search` asks for near copies as well.
    """
    table = rows.only(table, is_written(table) | rows.array(pc.equal(table["fate"], "balanced_out"), False))
    if not len(table):
        return None
    written, splits = is_written(table), _codes(table["split"])
    colour = (by_channel(table, "sum", 3) / scale).astype(np.float32)
    number, size = _row_numbers(_codes(table["pixel_hash"]), splits, rows.array(table["label"], -1), written)
    amplitude = rows.array(table["amplitude"], 0) / np.float32(scale)
    table = rows.put(
        table.select(_SENT),
        written=written,  # false for a row that balancing left out
        weight=np.select([number == 0, number == 1], [np.maximum(size - 1, 1), 1], 0),  # rows that it stands for
        searched=search & written & (number == 0) & near_copies.has_pattern(amplitude, colour),  # for near copies
        amplitude=amplitude,  # as a share of the full scale, as are the colours
        **{name: colour[:, channel] for channel, name in enumerate(near_copies.COLOUR)},
    )
    parts = table["partition_count"][0].as_py()
    image, group = _owners(table, parts)
    by_image = np.flatnonzero(number < 2)
    by_group = np.flatnonzero((group >= 0) & (_row_numbers(_codes(table["group"]), splits, written)[0] == 0))
    by_bucket, _, bucket = _buckets(table, parts)
    sent = [by_image * parts + image[by_image], by_group * parts + group[by_group], by_bucket * parts + bucket]
    at, destination = np.divmod(np.unique(np.concatenate(sent)), parts)
    return rows.put(table.take(at), destination=destination)  # the partition that is to compare the row


def compare(table: pa.Table) -> Summary:
    """Counts the copies among the candidates that one partition received, and keeps examples of each kind."""
    table = table.take(np.argsort(rows.array(table[SAMPLE_ORDER.name])))
    part, parts = table["partition"][0].as_py(), table["partition_count"][0].as_py()
    written, weight, labels = rows.array(table["written"]), rows.array(table["weight"]), rows.array(table["label"], -1)
    same, splits = _codes(table["pixel_hash"]), _codes(table["split"])
    image, group = _owners(table, parts)
    mine = (image == part) & (weight > 0)
    summary = Summary()

    def find(topic: str, among: NDArray[np.bool_], sets: Integers, differing: NDArray[Any]) -> None:
        """Counts the `sets` of rows that hold several values of `differing`. An example has a row for each value."""
        at = np.flatnonzero(among & (np.bincount(sets)[sets] > 1))
        if len(at):
            shown = at[_row_numbers(sets[at], differing[at])[0] == 0]
            number, size = _row_numbers(sets[shown])
            firsts = shown[(number == 0) & (size > 1)]
            summary.counts[topic] = len(firsts)
            summary.counts[topic, "rows"] = int(weight[at][np.isin(sets[at], sets[firsts])].sum())
            for first in firsts[:EXAMPLES]:
                members = shown[sets[shown] == sets[first]][: 2 if topic == "duplicate" else _SIDE_BY_SIDE]
                images = sorted(image_rows(table, members), key=lambda image: (image.split != TRAIN, image.key))
                summary.keep(topic, EXAMPLES, [((table[SAMPLE_ORDER.name][first].as_py(),), images)])

    find("duplicate", mine, same, np.arange(len(table)))
    find("label_conflict", mine & (labels >= 0), same, labels)
    find("leak", mine & written, same, splits)
    find("group_leak", group == part, _codes(table["group"]), splits)

    at, buckets, owners = _buckets(table, parts)
    at, buckets = at[owners == part], buckets[owners == part]
    # Several partitions may have sent the same image. Keep it once, or its copies would crowd out the others.
    once = _row_numbers(buckets, same[at], _held_out(table)[at])[0] == 0
    copy, original = near_copies.matches(table, at[once], buckets[once], _held_out(table), same)
    # One image may be matched in the buckets of several partitions, so count distinct hashes and not matches.
    identity = hashing.of_digests(table["pixel_hash"])
    summary.add_distinct("near_leak", identity[copy])
    for pair in np.stack([original, copy], 1)[np.argsort(identity[copy])[:EXAMPLES]]:
        summary.keep("near_leak", EXAMPLES, [(tuple(identity[pair[::-1]].tolist()), image_rows(table, pair))])
    return summary
