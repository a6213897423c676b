"""The arrays that a column of a label table holds as lists of numbers."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.errors import ShardwrightError
from shardwright.sources.formats.labels.join import JoinedTables

_MOST_AXES = 32
_MARKS = re.compile(r"[\[\](),;|]")
_WHOLE = re.compile(r"[-+\d\s\[\](),;|]*")


def _numbers(cell: str, dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """Numbers with any marks between them. Lists inside a list are further axes, and must be equally long."""
    text = cell.replace("(", "[").replace(")", "]").lower().replace("true", "1").replace("false", "0")
    try:
        with np.errstate(all="ignore"):
            flat = np.array(_MARKS.sub(" ", text).split(), np.uint8 if dtype.kind == "b" else dtype)
    except (ValueError, OverflowError):
        return None
    lengths: dict[int, set[int]] = {}  # of the lists at each depth
    counts = [0]  # the items so far in each list that is open
    for token in re.findall(r"\[|\]|[^\[\]]+", text):
        if token == "]" and len(counts) > 1:
            lengths.setdefault(len(counts), set()).add(counts.pop())
        elif token == "[":
            counts[-1] += 1
            counts.append(0)
        else:
            counts[-1] += len(_MARKS.sub(" ", token).split())
    shape = [max(lengths[depth]) for depth in sorted(lengths)] or [len(flat)]
    even = len(counts) == 1 and all(len(found) == 1 for found in lengths.values())
    return (
        flat.astype(dtype).reshape(shape) if even and len(shape) <= _MOST_AXES and np.prod(shape) == len(flat) else None
    )


def arrays_in(join: JoinedTables, number: int, name: str) -> dict[str, NDArray[Any]]:
    """One of the columns of --arrays, by file. It keeps Parquet's type, and is otherwise int64 or float32."""
    tables = [(table, column) for table in join.tables if (column := table.arrays[number])]
    cells = [table.values(column, lists=True) for table, column in tables]
    whole = all(_WHOLE.fullmatch(cell) for own in cells for cell in own)
    found: dict[str, NDArray[Any]] = {}
    for (table, column), own in zip(tables, cells, strict=True):
        dtype = np.dtype(table.table.item_types.get(column, "int64" if whole else "float32"))
        for row, cell in enumerate(own):
            if not cell:
                continue
            if (array := _numbers(cell, dtype)) is None:
                remedy = f"For arrays in files, write a pattern, as in --arrays {name}={{stem}}.npy."
                if "..." in cell:
                    remedy = "NumPy has shortened it: save the arrays as lists, or the table as Parquet."
                raise ShardwrightError(
                    f"{table.where(row)}: {cell[:40]!r} in {column!r} is no list of numbers, or of equally long lists. "
                    f"{remedy}"
                )
            path = table.found[table.matched[row]][0]
            if not np.array_equal(found.setdefault(path, array), array, equal_nan=dtype.kind == "f"):
                raise ShardwrightError(f"{table.where(row)} gives {path} a second {column!r}. Keep one of its rows.")
    return found
