"""Several labels an image in a label table. In the join they travel as one text, as a single label does."""

import re
from collections.abc import Iterable, Sequence

from shardwright.errors import ShardwrightError
from shardwright.sources.formats import row_annotations
from shardwright.sources.tables.cells import NameRow, as_names, as_number

_BETWEEN = "\0"  # which no cell and no folder's name can hold
_OBJECT = re.compile(r"\[?\{.*:")
_FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*(e-?\d+)?|-?\d+e-\d+")


def joined(labels: Iterable[str]) -> str:
    return _BETWEEN.join(sorted(set(labels)))


def parted(label: str | None) -> list[str]:
    return label.split(_BETWEEN) if label else []


def shown(label: str | None) -> str:
    return repr(", ".join(parted(label)))


def are_lists(cells: Sequence[str], of_numbers: bool) -> bool:
    """Whether every cell that is filled is a list. One of numbers may as well be a box, so it needs `of_numbers`."""
    given = set(cells) - {""}
    if not given or not all(map(row_annotations.is_list, given)) or any(map(_OBJECT.match, given)):
        return False
    return of_numbers or any(
        as_number(item) is None for cell in given for item in row_annotations.labels_in(cell, None)
    )


def from_cells(
    cells: Sequence[str], separator: str | None, classes: Sequence[str], where: NameRow
) -> tuple[list[list[str]], Sequence[str]]:
    """Each cell's labels, and the classes in label order where the table has one. `classes` name its numbers."""
    parts = {cell: row_annotations.labels_in(cell, separator) for cell in dict.fromkeys(cells)}
    for cell, found in parts.items():
        if (row_annotations.is_list(cell) and any(map(_FRACTION.fullmatch, found))) or _OBJECT.match(cell):
            raise ShardwrightError(
                f"{where(cells.index(cell))}: {cell[:40]!r} is no list of labels.",
                "Check --label-column. To carry a "
                "list of numbers as it is, give --label-column none and --arrays with the column's name.",
            )
    every = list({part for found in parts.values() for part in found})
    named = dict(zip(every, as_names(every), strict=True))
    parts = {cell: [named[part] for part in found if named[part]] for cell, found in parts.items()}
    flags = {"0": 0, "1": 1, "False": 0, "True": 1, "false": 0, "true": 1}
    if row_annotations.are_multi_hot([[flags.get(part) for part in found] for found in parts.values()]):
        classes = classes or [str(at) for at in range(max(map(len, parts.values())))]
        parts = {cell: [str(at) for at, part in enumerate(found) if flags[part]] for cell, found in parts.items()}
    numbers = {str(at): name for at, name in enumerate(classes)}
    for cell, found in parts.items() if classes else ():
        parts[cell] = [part if part in classes else numbers.get(part, part) for part in found]
        if odd := next((part for part in parts[cell] if part.isdecimal() and part not in classes), None):
            raise ShardwrightError(f"{where(cells.index(cell))} has label {odd}, but {len(classes)} classes are named.")
    return [parts[cell] for cell in cells], classes
