"""Image files whose label table gives several labels, a number to predict, or arrays."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwright.errors import ShardwrightError
from shardwright.format import rows
from shardwright.labels.annotation import Annotation
from shardwright.sources import row_annotations
from shardwright.sources.files import Tree
from shardwright.sources.layouts.images import LabelledFile
from shardwright.sources.tables.join import JoinedTables, LabelledByTable
from shardwright.sources.tables.label_sets import parted

_Item = tuple[LabelledFile, bytes | None]  # with its description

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


def _arrays(join: JoinedTables, number: int, name: str) -> dict[str, NDArray[Any]]:
    """One of the columns of --arrays, by file. It keeps Parquet's type, and is otherwise int64 or float32."""
    tables = [(table, column) for table in join.tables if (column := table.columns.arrays[number])]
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
            path = str(table.paths[table.matched[row]])
            if not np.array_equal(found.setdefault(path, array), array, equal_nan=dtype.kind == "f"):
                raise ShardwrightError(f"{table.where(row)} gives {path} a second {column!r}. Keep one of its rows.")
    return found


class AnnotatedByTable(LabelledByTable):
    def __init__(self, tree: Tree, join: JoinedTables) -> None:
        super().__init__(tree, join)
        self.arrays = tuple(row_annotations.array_columns(join.options))
        if self.task.features:
            labels = (label for item in join.labelled for label in parted(item.class_name))
            self.all_numbers = not join.options.target and all(map(str.isdecimal, labels))

    def parts(self) -> Iterator[list[_Item]]:  # type: ignore[override]
        join = self.join_again()
        arrays = {name: _arrays(join, number, name) for number, name in enumerate(self.arrays)}
        return self.in_parts(self._described(item, arrays) for item in join.labelled)

    def _described(self, item: LabelledFile, arrays: dict[str, dict[str, NDArray[Any]]]) -> _Item:
        path, label = item.file.path, item.class_name
        if lacking := [name for name, column in arrays.items() if path not in column]:
            if not item.file.reason:
                item = item._replace(file=item.file.with_fate("rejected", f"no array: {lacking[0]} is empty"))
            return item, None
        own = {name: column[path] for name, column in arrays.items()}
        if self.options.target:
            return item, row_annotations.describe(target=float(label) if label else None, arrays=own)
        return item, row_annotations.describe(parted(label) if self.task.features else (), arrays=own)

    def scan(self, part: list[_Item]) -> Iterator[pa.Table]:  # type: ignore[override]
        described = (description for _, description in part)
        for chunk in super().scan([item for item, _ in part]):
            chunk = rows.put(chunk, annotation=pa.array(list(islice(described, len(chunk))), pa.binary()))
            yield rows.put(chunk, class_name=pa.nulls(len(chunk), pa.string())) if self.task.features else chunk

    def annotations(self, descriptions: Sequence[bytes]) -> Iterator[Annotation]:
        return row_annotations.annotations(descriptions)


def by_table(tree: Tree, join: JoinedTables) -> LabelledByTable:
    annotated = join.task.features or row_annotations.array_columns(join.options)
    return (AnnotatedByTable if annotated else LabelledByTable)(tree, join)
