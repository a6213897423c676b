"""Checking for disk space before the work that needs it."""

import os
import shutil
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from shardwright import rows, storage
from shardwright.building.prepare import to_decode
from shardwright.building.run import Run
from shardwright.errors import BuildFailure
from shardwright.recipe import Recipe


class Workload(NamedTuple):
    inputs: int = 0
    to_decode: int = 0
    to_stage: int = 0  # bytes, counting only what is known before decoding


def measure(table: pa.Table, recipe: Recipe) -> Workload:
    wanted = to_decode(table)
    staged = 0
    if recipe.size and recipe.fit != "shorter" and recipe.encoding in (None, "raw"):
        # Without --color, only a row of a container can have a single channel.
        loose = int(rows.mask(table["at"].is_null())[wanted].sum())
        in_color = {"rgb": int(wanted.sum()), "gray": 0, None: loose}[recipe.color]
        staged = (int(wanted.sum()) + 2 * in_color) * recipe.size[0] * recipe.size[1]
    return Workload(len(table), int(wanted.sum()), staged)


def add(workloads: Iterable[Workload]) -> Workload:
    return Workload(*map(sum, zip(Workload(), *workloads, strict=True)))


def check_staging(workload: Workload, run: Run) -> Workload:
    recipe = run.recipe
    writes_all = recipe.balance in ("none", "oversample") and not (
        recipe.max_per_class or recipe.min_per_class or recipe.dedupe
    )
    check(workload.to_stage * (2 if writes_all else 1), run)
    return workload


def check(needed: int, run: Run) -> None:
    if storage.is_remote(run.output) or run.recipe.dry_run:
        return
    folder = run.output
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    if needed > (free := shutil.disk_usage(folder).free):
        with run.guard():
            raise BuildFailure(
                f"No space left for this build: it needs at least {needed / 1e6:,.0f} MB more under {run.output}, "
                f"where {free / 1e6:,.0f} MB are free. New pictures are stored twice until the version is published. "
                "Free some space (see `shardwright prune`), or use a smaller --size or --encoding jpeg."
            )
