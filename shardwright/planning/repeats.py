"""How many records an image gets where it may have several classes, which cannot be balanced one by one.

Each class deals its records round its images, as in balance.py, and an image gets the most that any of its classes
deals it. So every class reaches its size, and a common one may exceed it in the images that rarer ones bring.

Bringing every class to the size of the largest would only make that one larger. So --balance oversample is LVIS's
repeat factor sampling, with the commonest class as the threshold. A class's factor is the square root of how many times
rarer it is, and an image takes the highest factor among its classes, rounded up or down by a hash of its key.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import hashing, lists, releases, rows
from shardwright.format.manifest import Anomaly
from shardwright.format.splits import TRAIN
from shardwright.options.plan import BalanceOptions, PlanOptions
from shardwright.planning import balance
from shardwright.planning.classes import Classes, ClassRules, split_warnings
from shardwright.planning.grouping import look_up, sum_before, total_by
from shardwright.planning.splits import Shares

COLUMNS = ("key", "fate", "split", "labels", "repeats", "store")


def are_dealt(options: BalanceOptions) -> bool:
    return options.balance not in ("none", "oversample") or options.max_per_class is not None


def _train_labels(table: pa.Table) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The labels of the train images, end to end, and the row of each."""
    labels, owners = lists.entries(table["labels"])
    in_train = rows.in_play(table) & rows.mask(pc.equal(table["split"], TRAIN))
    counted = in_train[owners] & rows.mask(labels.is_valid())
    return rows.array(labels.filter(counted)), owners[counted]


def by_factor(table: pa.Table, classes: Classes, options: BalanceOptions, seed: int) -> pa.Table:
    """Gives the rows their `repeats`: the records that each is to have, which is one unless it is oversampled."""
    factors = np.ones(len(table))
    if options.balance == "oversample":
        images, (labels, owners) = classes.having[TRAIN], _train_labels(table)
        np.maximum.at(factors, owners, np.sqrt(images.max() / images[labels]))
    rounding = hashing.fraction(hashing.keyed(hashing.of_text(table["key"]), seed, "repeats"))
    return rows.put(table, repeats=(factors + rounding).astype(np.int64) * rows.in_play(table))


def claims(table: pa.Table, classes: Classes, options: BalanceOptions, seed: int, keeps_shards: bool) -> pa.Table:
    """A row for each class of each train image, with the `images` that the class has and the `records` that it gets.

    Their `order` is not that of the shuffle, or the images that a large class keeps would all start the split. If the
    build `keeps_shards`, the images that lie in one come first, so that no new image displaces them.
    """
    images, (labels, owners) = classes.having[TRAIN], _train_labels(table)
    order = hashing.keyed(hashing.of_text(table["key"]), seed, "balance")
    if keeps_shards:
        in_shard = rows.mask(pc.starts_with(table["store"], releases.VERSIONS))
        order = (order >> np.uint64(1)) | np.where(in_shard, np.uint64(0), np.uint64(2**63))
    return pa.table(
        {
            "key": table["key"].take(owners),
            "order": order[owners],
            "stratum": pa.array(labels).cast(pa.string()),
            "images": images[labels],
            "records": balance.targets(images, options)[labels],
        }
    )


def claim_order(claims: pa.Table) -> hashing.Hashes:
    return rows.array(claims["order"])


def count_claims(claims: pa.Table) -> pa.Table:
    return total_by(rows.put(claims, weight=1), ["stratum"], weight="sum")


def deal_claims(claims: pa.Table, offsets: pa.Table) -> pa.Table:
    """The `copies` that each image gets, from one range of the order. All claims of an image lie in the same one."""
    claims = claims.sort_by([("order", "ascending"), ("key", "ascending")])
    before = rows.array(look_up(claims["stratum"], offsets, "stratum")["before"])
    ranks = before + sum_before(claims["stratum"], np.ones(len(claims), np.int64))
    copies = balance.copies(ranks, rows.array(claims["images"]), rows.array(claims["records"]))
    return total_by(rows.put(claims, copies=copies), ["key", "origin"], copies="max")


def take_dealt(table: pa.Table, dealt: pa.Table | None, options: BalanceOptions) -> pa.Table:
    """Under --balance oversample, what was dealt is the limit that --max-per-class sets to the repeats."""
    if dealt is None:
        return table
    copies = look_up(table["key"], dealt, "key")["copies"]
    repeats = pc.min_element_wise(copies, table["repeats"]) if options.balance == "oversample" else copies
    return rows.put_where(table, copies.is_valid(), repeats=repeats)


class Sizes(NamedTuple):
    images: Counter[str]  # by split, as are the records
    records: Counter[str]
    train_records: Counter[int]  # by label


def count_sizes(table: pa.Table) -> Sizes:
    sizes = Sizes(Counter(), Counter(), Counter())
    playing = rows.put(table.filter(rows.in_play(table)), images=1)
    for split in total_by(playing, ["split"], images="sum", repeats="sum").to_pylist():
        sizes.images[split["split"]], sizes.records[split["split"]] = split["images"], split["repeats"]
    labels, owners = _train_labels(table)
    by_label = np.bincount(labels, rows.array(table["repeats"])[owners])
    sizes.train_records.update({int(label): int(by_label[label]) for label in np.flatnonzero(by_label)})
    return sizes


def merge_sizes(parts: Iterable[Sizes]) -> Sizes:
    merged = Sizes(Counter(), Counter(), Counter())
    for part in parts:
        merged.images.update(part.images)
        merged.records.update(part.records)
        merged.train_records.update(part.train_records)
    return merged


def with_sizes(parts: Iterable[Sizes], classes: Classes, options: PlanOptions) -> Classes:
    """The classes with the sizes that the splits now have, and a word on what balancing has reached."""
    sizes, no_labels = merge_sizes(parts), np.zeros(len(classes.names), np.int64)
    splits = [split for split in classes.images if sizes.images[split]]
    images = {split: np.append(no_labels, sizes.images[split]) for split in splits}
    records = {split: np.append(no_labels, sizes.records[split]) for split in splits}
    warnings = list(classes.warnings)
    if options.min_per_class:
        warnings += split_warnings(
            images, classes.names, ClassRules(shares=Shares.of(options), drops=bool(options.drop))
        )
    if balance.is_asked_for(options):
        warnings.append(_reached(sizes, classes))
    return dataclasses.replace(classes, images=images, records=records, warnings=warnings)


def _reached(sizes: Sizes, classes: Classes) -> Anomaly:
    images = classes.having[TRAIN]
    rarest, commonest = int(np.where(images > 0, images, images.max() + 1).argmin()), int(images.argmax())

    def change(label: int) -> str:
        return f"{classes.names[label]!r} from {images[label]:,} to {sizes.train_records[label]:,}"

    message = (
        "Balancing is approximate, since an image comes with all of its classes. It takes train from "
        f"{sizes.images[TRAIN]:,} to {sizes.records[TRAIN]:,} records: the rarest class, {change(rarest)}, and the "
        f"commonest, {change(commonest)}. The report has every class."
    )
    return Anomaly(kind="balance", severity="warning", message=message)
