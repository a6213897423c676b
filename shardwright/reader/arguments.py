"""Checks of what callers pass to the reader."""

import numbers
from typing import Any, get_args

from shardwright.errors import ShardwrightError
from shardwright.format.version import Splits, Version

MAX_SIDE = 16_384
MAX_BATCH = MAX_ONE_HOT = 2**24
MAX_BOXES = 2**16
# Batches are numbered in 64 bits, through all epochs and replicas.
MAX_EPOCHS = 10**9
MAX_STEP = 10**12


def whole(name: str, value: Any, least: int | None = None, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ShardwrightError(f"{name}={value!r}: it must be a whole number.")
    if least is not None and int(value) < least:
        raise ShardwrightError(f"{name}={value!r}: it must be at least {least}.")
    if most is not None and int(value) > most:
        raise ShardwrightError(f"{name}={value!r}: it must be at most {most:,}.")
    return int(value)


def within(name: str, value: Any, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise ShardwrightError(f"{name}={value!r}: it must be a number from {low} to {high}.")


def one_of(name: str, value: Any, literal: Any) -> None:
    if value not in get_args(literal):
        raise ShardwrightError(f"{name}={value!r}: it must be one of {', '.join(map(repr, get_args(literal)))}.")


def split_names(version: Version, split: Splits) -> list[str]:
    """As the manifest spells them, in the order given."""
    names = {id(each): name for name, each in version.manifest.splits.items()}
    return [names[id(each)] for each in version.splits(split)]


def height_and_width(size: Any) -> tuple[int, int]:
    sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise ShardwrightError(f"size={size!r}: it must be a number, or (height, width).")
    return whole("size", sides[0], 1, MAX_SIDE), whole("size", sides[1], 1, MAX_SIDE)
