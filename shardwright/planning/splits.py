"""--split: dividing the source's train split, class by class, in units that are never parted.

A row that has no `split` yet is in the pool. A unit is a group, or else a set of identical pictures. Members keep
their previous splits, new members join them, and the open units of each class fill what its splits lack, in the
order of a keyed hash. Members that are gone weigh nothing, but new ones still join them.
Partitions exchange first a question a unit, and then a question a class.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import hashing, rows
from shardwright.options.plan import SplitOptions
from shardwright.planning.grouping import firsts, look_up, offsets, positions, sum_before, total_by

OPEN = -1
_QUESTION = pa.schema(
    [("unit", pa.uint64()), ("stratum", pa.string()), *((name, pa.int64()) for name in ("choice", "weight", "asker"))]
)


@dataclass(frozen=True)
class Shares:
    names: tuple[str, ...]  # train first
    shares: tuple[float, ...]
    seed: int

    @classmethod
    def of(cls, options: SplitOptions) -> Self | None:
        return cls(tuple(options.split), tuple(options.split.values()), options.seed) if options.split else None


def apportion(shares: Shares, settled: NDArray[Any], free: NDArray[Any], offset: NDArray[Any]) -> NDArray[np.int64]:
    """Where each split ends among a class's `free` items, given those `settled` in each split: classes × splits.

    Cutting at share × size + offset leaves every split within one item of its share. With offsets spread over [0, 1),
    the roundings of many small classes cancel instead of adding up.
    """
    size = settled.sum(axis=1) + free
    ideal = np.round(size[:, None] * (np.cumsum(shares.shares) / sum(shares.shares)), 6)
    offset = np.minimum(np.maximum(offset, 1 - ideal[:, 0] + 1e-7), 1 - 1e-7)  # no class goes without a train picture
    quotas = np.diff(np.floor(ideal + offset[:, None]).astype(np.int64), axis=1, prepend=0)
    lacking = np.cumsum(np.maximum(quotas - settled, 0), axis=1)
    whole = np.maximum(lacking[:, -1:], 1)
    ends: NDArray[np.int64] = (lacking * free[:, None] + (offset[:, None] * whole).astype(np.int64)) // whole
    return ends


def _pool(table: pa.Table) -> NDArray[np.bool_]:
    # A dropped duplicate is given a split too, which it takes up if the kept copy goes.
    prepared = rows.in_play(table) | rows.mask(pc.equal(table["fate"], "duplicate"))
    return prepared & rows.mask(table["split"].is_null())


def _members(table: pa.Table, shares: Shares) -> pa.Table:
    units = hashing.of_digests(table["pixel_hash"])
    if table["group"].null_count < len(table):
        units = np.where(rows.mask(table["group"].is_null()), units, hashing.of_text(table["group"]))
    members = {
        "unit": hashing.keyed(units, shares.seed, "split"),
        "stratum": table["class_name"].fill_null(""),
        "choice": positions(table["previous_split"], pa.array(shares.names)).fill_null(OPEN),
        "weight": rows.in_play(table).astype(np.int64),
    }
    return pa.table(members)


def ask_units(table: pa.Table, shares: Shares) -> pa.Table:
    return total_by(_members(table, shares).filter(_pool(table)), ["unit", "stratum", "choice"], weight="sum")


def ask_as_partition(table: pa.Table, shares: Shares) -> pa.Table:
    return rows.conform(rows.put(ask_units(table, shares), asker=table["part"][0].as_py()), _QUESTION)


def absent_units(memory: pa.Table, shares: Shares) -> pa.Table:
    """Remembered rows as members of their units. None of them is open, so none is answered."""
    memory = memory.filter(pc.or_(memory["group"].is_valid(), memory["pixel_hash"].is_valid()))
    members = _members(
        rows.conform(memory, pa.schema([*rows.MEMORY, *map(rows.ROW.field, ("class_name", "fate"))])), shares
    )
    units = total_by(members.filter(rows.array(members["choice"]) != OPEN), ["unit", "stratum", "choice"])
    return rows.conform(rows.put(units, weight=0, asker=-1), _QUESTION)


def by_unit(members: pa.Table) -> hashing.Hashes:
    return rows.array(members["unit"])


def _majority(members: pa.Table, column: str, ties: str) -> pa.Table:
    """For each unit, the value of `column` with the most weight."""
    totals = total_by(members, ["unit", column], weight="sum")
    return firsts(totals.sort_by([("weight", "descending"), (column, ties)]), "unit")


def _settle(members: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The members, with new ones joined to their units; and the open units in order, each under its main class."""
    is_open = rows.array(members["choice"]) == OPEN
    home = look_up(members["unit"], _majority(members.filter(~is_open), "choice", "descending"), "unit")["choice"]
    members = rows.put_where(members, is_open, choice=home.fill_null(OPEN))
    free = members.filter(rows.array(members["choice"]) == OPEN)
    units = total_by(free, ["unit"], weight="sum").sort_by("unit")
    main = look_up(units["unit"], _majority(free, "stratum", "ascending"), "unit")["stratum"]
    return members, rows.put(units, stratum=main)


def ask_classes(members: pa.Table, shares: Shares) -> pa.Table:
    """For each class, its open `weight` here, and the weight settled in each split."""
    members, units = _settle(members)
    choice, weight = rows.array(members["choice"]), rows.array(members["weight"])
    settled = {f"in {name}": weight * (choice == i) for i, name in enumerate(shares.names)}
    both = [
        pa.table({"stratum": members["stratum"], "weight": np.zeros_like(weight), **settled}),
        rows.put(units.select(["stratum", "weight"]), **dict.fromkeys(settled, 0)),
    ]
    return total_by(pa.concat_tables(both), ["stratum"], weight="sum", **dict.fromkeys(settled, "sum"))


def answer_classes(questions: pa.Table, shares: Shares) -> pa.Table:
    questions = offsets(questions)
    settled = [f"in {name}" for name in shares.names]
    classes = total_by(questions, ["stratum"], weight="sum", **dict.fromkeys(settled, "sum"))
    offset = hashing.fraction(hashing.keyed(hashing.of_text(classes["stratum"]), shares.seed, "rounding"))
    counts = np.stack([rows.array(classes[name]) for name in settled], axis=1)
    ends = apportion(shares, counts, rows.array(classes["weight"]), offset)
    at = rows.array(positions(questions["stratum"], classes["stratum"]))
    return rows.put(questions, offset=offset[at], **{f"end {name}": ends[at, i] for i, name in enumerate(shares.names)})


def apply_classes(members: pa.Table, answers: pa.Table, shares: Shares) -> pa.Table:
    """The split of each unit that has open members, for each partition that asked."""
    asked_open = rows.array(members["choice"]) == OPEN
    members, units = _settle(members)
    of_class = look_up(units["stratum"], answers, "stratum")
    weight = rows.array(units["weight"])
    start = rows.array(of_class["before"]) + sum_before(units["stratum"], weight)
    ends = np.stack([rows.array(of_class[f"end {name}"]) for name in shares.names], axis=1)
    # A unit goes where its middle falls. One that is larger than a split's whole quota would then never go there,
    # in any class, so it is judged by a point that varies from class to class.
    quotas = np.diff(ends, axis=1, prepend=0)
    large = weight > np.where(quotas > 0, quotas, ends[:, -1:]).min(axis=1)
    point = start + weight * np.where(large, rows.array(of_class["offset"]) * (start > 0), 0.5)
    choice = np.minimum((point[:, None] >= ends).sum(axis=1), len(shares.names) - 1)
    chosen = look_up(members["unit"], rows.put(units, choice=choice), "unit")["choice"]
    members = rows.put_where(members, rows.array(members["choice"]) == OPEN, choice=chosen)
    return members.filter(asked_open).select(["unit", "choice", "asker"])


def apply_units(table: pa.Table, answers: pa.Table | None, shares: Shares) -> pa.Table:
    members = _members(table, shares)
    if answers is not None:
        chosen = look_up(members["unit"], answers, "unit")["choice"]
        members = rows.put_where(members, rows.array(members["choice"]) == OPEN, choice=chosen)
    split = pa.array([None, *shares.names], pa.string()).take(rows.array(members["choice"], OPEN) + 1)
    return rows.put_where(table, _pool(table), split=split)


def assign_classes(names: list[str], previous: dict[str, str], shares: Shares) -> dict[str, str]:
    """--split-by class: a split for each class. Those that had one keep it, present or not."""
    kept = {name: split for name, split in previous.items() if split in shares.names}
    free = [name for name in sorted(names) if name not in kept]
    order = np.argsort(hashing.keyed(hashing.of_text(free), shares.seed, "split"), kind="stable")
    settled = [sum(kept.get(name) == split for name in names) for split in shares.names]
    (ends,) = apportion(shares, np.array([settled]), np.array([len(free)]), np.array([0.5]))
    choices = np.searchsorted(ends, np.arange(len(free)), side="right")
    return kept | {free[i]: shares.names[choice] for i, choice in zip(order, choices, strict=True)}
