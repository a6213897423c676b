"""From a count of every class to label ids, and to the size of each class in each split."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from natsort import natsorted, ns
from numpy.typing import NDArray

from shardwright.errors import ShardwrightError
from shardwright.format import rows
from shardwright.format.manifest import MAX_LABEL_NUMBER, Anomaly
from shardwright.format.splits import TRAIN
from shardwright.options.plan import BalanceOptions
from shardwright.planning import balance, class_sets
from shardwright.planning.grouping import positions, total_by
from shardwright.planning.splits import Shares, assign_classes

_KEYS = ["class_name", "split", "in_set"]
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")
_FEW_NUMBERS, _MOST_GAP = 2**16, 100  # beyond so many label numbers, one in so many must be in use
_SHARE_TOLERANCE = 0.15  # of a split's size, or of the rest if that is smaller: 20% may come out as 17% to 23%
# An image that has a set of classes counts as unlabelled, and once more for each of them with `in_set`.
_CENSUS = pa.schema(
    [*map(rows.ROW.field, ("class_name", "split", "numbered")), ("in_set", pa.bool_()), ("count", pa.int64())]
)


@dataclass(frozen=True)
class ClassRules:
    declared: tuple[str, ...] = ()  # in label order, from --classes or the source
    binding: bool = False  # they came from --classes
    previous: tuple[str, ...] = ()
    reserved: int = 0  # how many of the last of those only a version that was rolled back has had
    previous_splits: tuple[tuple[str, str], ...] = ()
    min_per_class: int | None = None
    shares: Shares | None = None
    by_class: bool = False
    drops: bool = False  # --drop has taken images from the splits, which are then meant to be off their shares


@dataclass(frozen=True)
class Classes:
    names: list[str]
    rare: list[str]
    class_splits: dict[str, str]
    # By split, a count for each label and a last one for the unlabelled, so that label -1 indexes it.
    images: dict[str, NDArray[Any]]
    records: dict[str, NDArray[Any]]
    warnings: list[Anomaly]
    having: dict[str, NDArray[Any]] = field(default_factory=dict)  # by split and label, the images with it in their set
    reserved: list[str] = field(default_factory=list)  # those that hold the ids after `names`, and have no image


def count(table: pa.Table) -> pa.Table:
    table = rows.only(table, rows.in_play(table))
    each = rows.put(table.select(["class_name", "split"]), numbered=table["numbered"].fill_null(False), in_set=False)
    if "class_names" in table.column_names:
        names, owners = class_sets.members(table, "class_names")
        each = pa.concat_tables([each, rows.put(each.take(owners), class_name=names, in_set=True)])
    return merge_counts([rows.put(each, count=1)])


def merge_counts(counts: Iterable[pa.Table]) -> pa.Table:
    merged = _CENSUS.empty_table()
    for more in counts:
        merged = total_by(pa.concat_tables([merged, more]), _KEYS, numbered="all", count="sum").select(_CENSUS.names)
    return merged


def decide(census: pa.Table, rules: ClassRules, options: BalanceOptions) -> Classes:
    sizes = total_by(census.filter(census["class_name"].is_valid()), ["class_name"], count="sum", numbered="all")
    too_few = rows.array(sizes["count"]) < (rules.min_per_class or 0)
    rare = sizes.filter(too_few)["class_name"]
    if len(sizes) and too_few.all():
        largest = pc.max(sizes["count"]).as_py()
        raise ShardwrightError(f"--min-per-class {rules.min_per_class} leaves no class: the largest has {largest:,}.")
    census = census.filter(positions(census["class_name"], rare).is_null())

    class_splits = {}
    if rules.shares and rules.by_class:
        pooled = census.filter(census["split"].is_null())["class_name"].drop_null().to_pylist()
        class_splits = assign_classes(pooled, dict(rules.previous_splits), rules.shares)
        census = _by_class(census, class_splits)
    names = _label_order(sizes.filter(~too_few), rules, class_splits)
    names, reserved = _without_reserved(names, sizes["class_name"].to_pylist(), rules)

    labels = rows.array(positions(census["class_name"], pa.array(names, pa.string())), -1)
    splits, in_set, counts = (rows.array(census[name]) for name in ("split", "in_set", "count"))
    images, having = {}, {}
    for split in sorted(set(splits), key=lambda name: (name != TRAIN, name != "validation", name)):
        images[split], having[split] = np.zeros(len(names) + 1, np.int64), np.zeros(len(names), np.int64)
        for sums, among in ((images[split], (splits == split) & ~in_set), (having[split], (splits == split) & in_set)):
            np.add.at(sums, labels[among], counts[among])
    _check_train(images, having, rules, options)

    records, warnings = dict(images), _split_warnings(images, names, rules)
    if TRAIN in images:
        records[TRAIN] = np.append(balance.targets(images[TRAIN][:-1], options), images[TRAIN][-1])
        warnings += balance.warnings(images[TRAIN][:-1], records[TRAIN][:-1], names)
    return Classes(names, rare.to_pylist(), class_splits, images, records, warnings, having, reserved)


def _without_reserved(names: list[str], present: list[str], rules: ClassRules) -> tuple[list[str], list[str]]:
    """A reserved id shows as an empty class only once a later id is in use."""
    needed, end = {*present, *rules.declared}, len(names)
    if end == len(rules.previous):
        while end > max(len(names) - rules.reserved, 0) and names[end - 1] not in needed:
            end -= 1
    return names[:end], names[end:]


def _by_class(table: pa.Table, class_splits: dict[str, str]) -> pa.Table:
    at = positions(table["class_name"], pa.array(class_splits, pa.string()))
    chosen = pa.array(class_splits.values(), pa.string()).take(at).fill_null(TRAIN)
    return rows.put(table, split=pc.coalesce(table["split"], chosen))


def _label_order(sizes: pa.Table, rules: ClassRules, class_splits: dict[str, str]) -> list[str]:
    present, declared, previous = sizes["class_name"].to_pylist(), list(rules.declared), list(rules.previous)
    if present and pc.all(sizes["numbered"]).as_py():
        declared, previous = _numbered(present, declared, previous)
    fresh = list(dict.fromkeys([*declared, *_natural_order(present)]))
    if class_splits and not rules.binding:
        fresh.sort(key=lambda name: class_splits.get(name) != TRAIN)
    names = list(dict.fromkeys([*previous, *fresh]))
    if rules.binding and names[: len(declared)] != declared:
        at = next(i for i, name in enumerate(declared) if name != names[i])
        raise ShardwrightError(
            f"--classes gives label {at} to {declared[at]!r}, but in this dataset it is {names[at]!r}, and label ids "
            "never move. Add new classes at the end of the file, or build into a new folder."
        )
    return names


def _natural_order(names: list[str]) -> list[str]:
    """A hyphen is a minus sign only in a name that is a number, so that type-2 still precedes type-10."""
    ordered = natsorted(sorted(names), alg=ns.IGNORECASE)
    if any(name.startswith("-") and _NUMBER.fullmatch(name) for name in names):
        ordered.sort(key=lambda name: float(name) if _NUMBER.fullmatch(name) else np.inf)
    return ordered


def _numbered(present: list[str], declared: list[str], previous: list[str]) -> tuple[list[str], list[str]]:
    """The declared and previous classes, where each label number is its own id, even if some are not used."""
    were_numbers = previous == [str(number) for number in range(len(previous))]
    if declared:
        newly_named = were_numbers and len(declared) >= len(previous) and not set(previous) & set(declared)
        return declared, [] if newly_named else previous
    if not all(name.isdecimal() for name in previous):
        raise ShardwrightError(
            f"This dataset's labels have names, such as {previous[0]!r}, but the source gives only numbers. "
            "Give the same --classes as before, or build into a new folder."
        )
    if (highest := max(map(int, present))) > MAX_LABEL_NUMBER:
        raise ShardwrightError(f"Label {highest} is above {MAX_LABEL_NUMBER:,}. Give such labels as text.")
    if highest >= max(_FEW_NUMBERS, _MOST_GAP * len(present), len(previous)):
        raise ShardwrightError(
            f"Label {highest} would make {highest + 1:,} classes, of which {len(present):,} have images. Correct it if "
            "it is a stray, or give --renumber to close the gaps between the numbers."
        )
    return [str(number) for number in range(highest + 1)], previous


def _check_train(
    images: dict[str, NDArray[Any]], having: dict[str, NDArray[Any]], rules: ClassRules, options: BalanceOptions
) -> None:
    if not images:
        return
    if rules.shares and not set(rules.shares.names) & set(images):
        raise ShardwrightError(
            f"--split divides the train split, but the source has only {', '.join(images)}. Add --resplit to pool "
            "and divide everything."
        )
    if options.balance != "none" or options.max_per_class:
        if TRAIN not in images:
            raise ShardwrightError(f"Balancing applies to the train split, but there is only {', '.join(images)}.")
        if not (images[TRAIN][:-1].any() or having[TRAIN].any()):
            raise ShardwrightError("Balancing needs labels, but no train image has one. Drop --balance, or add labels.")


def _split_warnings(images: dict[str, NDArray[Any]], names: list[str], rules: ClassRules) -> list[Anomaly]:
    if not rules.shares or not images:
        return []
    asked = rules.shares.names
    got = np.stack([images.get(split, np.zeros(len(names) + 1, np.int64)) for split in asked])  # splits × labels
    due = np.outer(rules.shares.shares, got.sum(axis=0))
    total, sizes = got.sum(), due.sum(axis=1)
    allowed = np.maximum(_SHARE_TOLERANCE * np.minimum(sizes, total - sizes), 1) + 1e-6
    shares = ", ".join(f"{split} {n / got.sum():.1%}" for split, n in zip(asked, got.sum(axis=1), strict=True))
    if empty := [split for split in asked if split not in images]:
        message = f"--split leaves {' and '.join(empty)} empty: "
        message += "there are too few images, groups or classes to divide. Images that look alike count as one."
    elif not (rules.by_class or rules.drops) and (np.abs(got.sum(axis=1) - sizes) > allowed).any():
        off = np.abs(got - due).max(axis=0)
        worst = [*map(repr, names), "the unlabelled"][int(off.argmax())]
        message = f"The splits came out as {shares}, " + (
            "because groups and copies stay together, earlier assignments are kept, and rare classes go to every split."
            if not got[:, :-1].any()
            else f"with {worst} {off.max():,.1f} images from its share, because groups and copies stay together "
            "and earlier assignments are kept."
            if off.max() > 1 + 1e-6
            else "because each class is divided on its own, and many are too small for these shares. "
            "--min-per-class leaves small classes out."
        )
    else:
        return []
    return [Anomaly(kind="split", severity="warning", message=message)]


def label(table: pa.Table, classes: Classes) -> pa.Table:
    """Gives the rows their label ids, and the fates and splits that follow from their classes."""
    rare = rows.array(positions(table["class_name"], pa.array(classes.rare, pa.string())).is_valid())
    table = rows.put_where(table, rows.in_play(table) & rare, fate="excluded", reason="rare class: --min-per-class")
    playing = rows.in_play(table)
    table = rows.put_where(table, playing, split=_by_class(table, classes.class_splits)["split"])
    table = rows.put(table, label=positions(table["class_name"], pa.array(classes.names, pa.string())))
    table = rows.put_where(table, playing & rows.mask(table["class_name"].is_null()), label=-1)
    return class_sets.label(table, classes.names) if "class_names" in table.column_names else table
