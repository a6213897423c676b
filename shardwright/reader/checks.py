"""Checks of what callers pass to the reader."""

import numbers
from typing import Any, get_args

from shardwright.errors import ShardwrightError


def whole(name: str, value: Any, least: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ShardwrightError(f"{name}={value!r}: it must be a whole number.")
    if least is not None and int(value) < least:
        raise ShardwrightError(f"{name}={value!r}: it must be at least {least}.")
    return int(value)


def within(name: str, value: Any, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise ShardwrightError(f"{name}={value!r}: it must be a number from {low} to {high}.")


def one_of(name: str, value: Any, literal: Any) -> None:
    if value not in get_args(literal):
        raise ShardwrightError(f"{name}={value!r}: it must be one of {', '.join(map(repr, get_args(literal)))}.")


def height_and_width(size: Any) -> tuple[int, int]:
    sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise ShardwrightError(f"size={size!r}: it must be a number, or (height, width).")
    return whole("size", sides[0], 1), whole("size", sides[1], 1)
