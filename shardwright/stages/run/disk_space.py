"""Checking that a build's work is within its limits and fits the disk, before that work begins."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import pyarrow as pa

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.format import rows
from shardwright.format.manifest import Manifest
from shardwright.options.plan import BalanceOptions
from shardwright.options.recipe import Recipe
from shardwright.planning import balance
from shardwright.planning.classes import Classes
from shardwright.stages.prepare.chunking import to_decode
from shardwright.stages.run.output import Output

RECORD_BYTES = 64  # the least that a record takes beside its payload: framing, feature names, label and offset


class Workload(NamedTuple):
    inputs: int = 0
    to_decode: int = 0
    to_stage: int = 0  # bytes, counting only what is known before decoding


@dataclass(frozen=True)
class DiskSpace:
    """What a build's need for space depends on."""

    root: str
    raw_area: int  # the pixels of each payload if it is raw and of a fixed size, and otherwise 0
    color: str | None
    balance: BalanceOptions
    writes_all: bool  # no option leaves out an image that was decoded
    previous_records: int | None
    keeps_shards: bool = False

    @classmethod
    def of(cls, recipe: Recipe, output: Output, previous: Manifest | None) -> Self:
        fixed_raw = recipe.fit != "shorter" and recipe.encoding in (None, "raw")
        leaves_out = recipe.max_per_class or recipe.min_per_class or recipe.dedupe or recipe.drop
        return cls(
            output.root,
            recipe.size[0] * recipe.size[1] if recipe.size and fixed_raw else 0,
            recipe.color,
            recipe.part(BalanceOptions),
            recipe.balance in ("none", "oversample") and not leaves_out,
            sum(split.count for split in previous.splits.values()) if previous else None,
            recipe.keep_shards,
        )


def measure(table: pa.Table, space: DiskSpace) -> Workload:
    wanted = to_decode(table)
    staged = 0
    if area := space.raw_area:
        # Without --color, only a row of a container can have a single channel.
        loose = int(rows.mask(table["at"].is_null())[wanted].sum())
        in_color = {"rgb": int(wanted.sum()), "gray": 0, "native": 0, None: loose}[space.color]
        staged = (int(wanted.sum()) + 2 * in_color) * area
    return Workload(len(table), int(wanted.sum()), staged)


def total(workloads: Iterable[Workload]) -> Workload:
    return Workload(*map(sum, zip(Workload(), *workloads, strict=True)))


def check_staging(workloads: Iterable[Workload], space: DiskSpace) -> Workload:
    """The whole workload, once it is known to fit."""
    workload = total(workloads)
    # The classes are counted only after decoding, but there is at least one.
    if isinstance(space.balance.balance, int) and workload.inputs:
        balance.check_records(space.balance.balance, workload.inputs, space.balance)
    require(workload.to_stage * (2 if space.writes_all else 1), space)
    return workload


def check_classes(classes: Classes, space: DiskSpace) -> Classes:
    """The least that this many records need, before any of them is planned."""
    records = sum(int(counts.sum()) for counts in classes.records.values())
    # With as many records as the current version, the build may turn out to have nothing to write.
    if records != space.previous_records:
        shared = (space.previous_records or 0) if space.keeps_shards else 0
        require((records - shared) * (RECORD_BYTES + space.raw_area), space)
    return classes


def require(needed: int, space: DiskSpace) -> None:
    if storage.is_remote(space.root):
        return
    folder = space.root
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    if needed > (free := shutil.disk_usage(folder).free):
        fewer = "" if space.balance.balance in ("none", "undersample") else ", a lower --balance N"
        raise BuildFailure(
            f"No space left for this build: it needs at least {needed / 1e6:,.0f} MB more under {space.root}, "
            f"where {free / 1e6:,.0f} MB are free. New images are stored twice until the version is published. "
            f"Free some space (see `shardwright prune`), or use a smaller --size{fewer} or --encoding jpeg."
        )
