"""What one call of a step in maps.py does. A local build's worker processes make such calls, and never load Beam."""

from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa

from shardwright.transforms.operations import engine
from shardwright.transforms.operations.engine import Columns
from shardwright.transforms.operations.parking import Parked
from shardwright.transforms.operations.spool import Spooled


def length(element: Any) -> int:
    """The rows of an element that is a table, and otherwise 0."""
    if isinstance(element, Parked):
        return element.length
    return len(element) if isinstance(element, pa.Table | Spooled) else 0


def loaded(value: Any, columns: Columns = None) -> Any:
    """The table that a value stands for, or else the value. In a plain tuple, each member is loaded."""
    if isinstance(value, Parked):
        return value.load(columns)
    if isinstance(value, Spooled):
        return engine.current().open(value, columns)
    return tuple(map(loaded, value)) if type(value) is tuple else value


def generate(function: Callable[..., Iterable[Any]], columns: Columns, element: Any, *args: Any) -> Iterable[Any]:
    return function(loaded(element, columns), *map(loaded, args))


def apply(function: Callable[..., Any], columns: Columns, element: Any, *args: Any) -> list[Any]:
    return [generate(function, columns, element, *args)]


def amend(function: Callable[..., pa.Table], columns: Columns, element: Parked, *args: Any) -> list[Parked]:
    table = element.load(columns)
    return [element.amend(table, function(table, *map(loaded, args)))]
