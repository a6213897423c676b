"""Rows that have a set of classes in place of one: their label ids, their counts, and how often they are repeated.

An image's classes cannot be balanced one by one, so --balance oversample is LVIS's repeat factor sampling, with the
commonest class as the threshold. A class's factor is the square root of how many times rarer it is, and an image
takes the highest factor among its classes, rounded up or down by a hash of its key.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import hashing, rows
from shardwright.format.manifest import Anomaly
from shardwright.format.splits import TRAIN
from shardwright.planning.grouping import positions, total_by

if TYPE_CHECKING:
    from shardwright.planning.classes import Classes

Tally = Counter[tuple[str, int]]  # by split and label

REPEAT = ("key", "fate", "split", "labels", "class_amounts", "repeats")
_ALL = -1  # in place of a label, for all records of a split


def members(table: pa.Table, column: str) -> tuple[pa.Array, NDArray[np.int64]]:
    """The entries of a column of lists, and the row of each."""
    lists = table[column].combine_chunks()
    return lists.flatten(), np.repeat(np.arange(len(table)), rows.array(pc.list_value_length(lists), 0))


def label(table: pa.Table, names: list[str]) -> pa.Table:
    """Gives the rows their `labels`, in the order of their `class_names`."""
    found, owners = members(table, "class_names")
    ids = positions(found, pa.array(names, pa.string()))
    offsets = np.searchsorted(owners, np.arange(len(table) + 1)).astype(np.int32)
    absent = pa.array(rows.mask(table["class_names"].is_null()) | ~rows.in_play(table))
    return rows.put(table, labels=pa.ListArray.from_arrays(offsets, ids, mask=absent))


def tally(table: pa.Table) -> tuple[Tally, Tally]:
    """The records that have each class, and the objects or pixels of it in them."""
    table = table.select(["split", "labels", "class_amounts", "copies"]).filter(rows.array(table["copies"]) > 0)
    labels, owners = members(table, "labels")
    copies = rows.array(table["copies"]).astype(np.int64)[owners]
    amounts = copies * rows.array(members(table, "class_amounts")[0])
    each = pa.table({"split": table["split"].take(owners), "label": labels, "records": copies, "amounts": amounts})
    sums = total_by(each, ["split", "label"], records="sum", amounts="sum").to_pylist()
    records, of_them = (Counter({(r["split"], r["label"]): r[name] for r in sums}) for name in ("records", "amounts"))
    return records, of_them


def repeat(table: pa.Table, classes: "Classes", seed: int) -> pa.Table:
    """Gives the rows their `repeats`: how many records each is to have."""
    images = classes.having[TRAIN]
    labels, owners = members(table, "labels")
    factors = np.ones(len(table))
    np.maximum.at(factors, owners, np.sqrt(images.max() / np.maximum(images, 1))[rows.array(labels)])
    rounding = hashing.fraction(hashing.keyed(hashing.of_text(table["key"]), seed, "repeats"))
    repeats = np.where(rows.mask(pc.equal(table["split"], TRAIN)), factors + rounding, 1).astype(np.int64)
    return rows.put(table, repeats=repeats * rows.in_play(table))


def count_records(table: pa.Table) -> Tally:
    train = rows.put(table, copies=table["repeats"]).filter(pc.equal(table["split"], TRAIN))
    return tally(train)[0] + Counter({(TRAIN, _ALL): int(rows.array(train["copies"]).sum())})


def merge_tallies(tallies: Iterable[Tally]) -> Tally:
    return sum(tallies, Counter())


def with_repeats(tallies: Iterable[Tally], classes: "Classes") -> "Classes":
    """The classes, with the number of train records that repeating has made, and a word on what it reached."""
    counts, images = merge_tallies(tallies), classes.having[TRAIN]
    records: NDArray[Any] = np.append(classes.records[TRAIN][:-1], counts[TRAIN, _ALL])
    rarest, commonest = int(np.where(images > 0, images, images.max() + 1).argmin()), int(images.argmax())
    reached = (f"{classes.names[at]!r} from {images[at]:,} to {counts[TRAIN, at]:,}" for at in (rarest, commonest))
    message = (
        "Balancing is approximate, since an image repeats with all of its classes. It takes train from "
        f"{classes.images[TRAIN].sum():,} to {records.sum():,} records: the rarest class, {next(reached)}, and the "
        f"commonest, {next(reached)}. The report has every class."
    )
    warnings = [*classes.warnings, Anomaly(kind="balance", severity="warning", message=message)]
    return dataclasses.replace(classes, records=classes.records | {TRAIN: records}, warnings=warnings)
