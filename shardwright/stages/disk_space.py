"""Checking that a build's work is within its limits and fits the disk, before that work begins."""

import os
import shutil
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.format import rows
from shardwright.options.recipe import Recipe
from shardwright.planning import balance
from shardwright.planning.classes import Classes
from shardwright.stages.prepare import to_decode
from shardwright.stages.run import Run

RECORD_BYTES = 64  # the least that a record takes beside its payload: framing, feature names, label and offset


class Workload(NamedTuple):
    inputs: int = 0
    to_decode: int = 0
    to_stage: int = 0  # bytes, counting only what is known before decoding


def _raw_area(recipe: Recipe) -> int:
    """The pixels of each payload if it is raw and of a fixed size, and otherwise 0."""
    if recipe.size and recipe.fit != "shorter" and recipe.encoding in (None, "raw"):
        return recipe.size[0] * recipe.size[1]
    return 0


def measure(table: pa.Table, recipe: Recipe) -> Workload:
    wanted = to_decode(table)
    staged = 0
    if area := _raw_area(recipe):
        # Without --color, only a row of a container can have a single channel.
        loose = int(rows.mask(table["at"].is_null())[wanted].sum())
        in_color = {"rgb": int(wanted.sum()), "gray": 0, None: loose}[recipe.color]
        staged = (int(wanted.sum()) + 2 * in_color) * area
    return Workload(len(table), int(wanted.sum()), staged)


def add(workloads: Iterable[Workload]) -> Workload:
    return Workload(*map(sum, zip(Workload(), *workloads, strict=True)))


def check_staging(workload: Workload, run: Run) -> Workload:
    recipe = run.recipe
    if isinstance(recipe.balance, int) and workload.inputs:
        with run.guard():  # the classes are counted only after decoding, but there is at least one
            balance.check_records(recipe.balance, workload.inputs, recipe)
    writes_all = recipe.balance in ("none", "oversample") and not (
        recipe.max_per_class or recipe.min_per_class or recipe.dedupe
    )
    _require(workload.to_stage * (2 if writes_all else 1), run)
    return workload


def check_classes(classes: Classes, run: Run) -> Classes:
    """The least that this many records need, before any of them is planned."""
    records = sum(int(counts.sum()) for counts in classes.records.values())
    # With as many records as the current version, the build may turn out to have nothing to write.
    if run.parent is None or records != sum(split.count for split in run.parent.splits.values()):
        _require(records * (RECORD_BYTES + _raw_area(run.recipe)), run)
    return classes


def check(payload_bytes: int, run: Run) -> None:
    if not run.recipe.dry_run:  # which takes a payload to be as large as its source file
        _require(payload_bytes, run)


def _require(needed: int, run: Run) -> None:
    if storage.is_remote(run.output):
        return
    folder = run.output
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    if needed > (free := shutil.disk_usage(folder).free):
        fewer = "" if run.recipe.balance in ("none", "undersample") else ", a lower --balance N"
        with run.guard():
            raise BuildFailure(
                f"No space left for this build: it needs at least {needed / 1e6:,.0f} MB more under {run.output}, "
                f"where {free / 1e6:,.0f} MB are free. New pictures are stored twice until the version is published. "
                f"Free some space (see `shardwright prune`), or use a smaller --size{fewer} or --encoding jpeg."
            )
