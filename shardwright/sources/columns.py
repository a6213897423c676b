"""Choosing among named columns, and turning further ones into features."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from shardwright.errors import ShardwrightError
from shardwright.format.splits import split_name
from shardwright.format.tfrecord import encode_features
from shardwright.sources.files import names

LABEL_COLUMNS = ("label", "labels", "class", "classname", "classid", "labelname", "category", "target")
GROUP_COLUMNS = ("group", "groupid")

OPTIONS = ("group_column", "keep_columns")  # for any source that has columns, whatever its task

_MISSING: dict[str, Any] = {"int64": -1, "float32": math.nan, "string": ""}


def plain(name: str) -> str:
    """A column's name without what people vary: File Name, file_name, FILENAME."""
    return re.sub(r"[\W_]", "", name.casefold())


def named(columns: Sequence[str], name: str, flag: str, where: str) -> str:
    """The column that a flag names."""
    matches = [column for column in columns if column == name] or [c for c in columns if plain(c) == plain(name)]
    if len(matches) != 1:
        problem = "several such columns" if matches else "no such column"
        raise ShardwrightError(
            f"{flag} {name!r}: {where} has {problem}.", f"It has {names.some(map(repr, columns), 20)}."
        )
    return matches[0]


def choose(columns: Sequence[str], given: str | None, usual: Sequence[str], flag: str, where: str) -> str | None:
    """The column that the flag names, or else the one with a usual name. The first usual name beats the others."""
    if given is not None:
        return None if given == "none" and given not in columns else named(columns, given, flag, where)
    matches = [c for c in columns if plain(c) in usual[:1]] or [c for c in columns if plain(c) in usual]
    if len(matches) > 1:
        raise ShardwrightError(f"{where} has the columns {names.some(map(repr, matches))}.", f"Choose one with {flag}.")
    return matches[0] if matches else None


def split_named(value: str, where: str) -> str:
    try:
        return split_name(value)
    except ValueError as error:
        raise ShardwrightError(f"{where}: {error}.", "Correct it, or check --split-column.") from None


def group_name(value: object) -> str | None:
    """A stored number or name as a group. An empty one and NaN are no group, and 7.0 is the group 7."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    missing = value is None or (isinstance(value, float) and math.isnan(value))
    return None if missing else str(value) or None


def features_of(kinds: Mapping[str, str], values: Iterable[Any]) -> bytes | None:
    """One row's kept values, encoded. A missing one is -1, NaN or empty, since every record has every feature."""
    features = {}
    for (name, kind), value in zip(kinds.items(), values, strict=True):
        value = _MISSING[kind] if value is None else value
        if kind == "float32":
            value = float(value)
            value = math.copysign(math.inf, value) if abs(value) > float(np.finfo(np.float32).max) else value
        features[name] = int(value) if kind == "int64" else value
    return encode_features(features) or None
