"""The shapes in which JSON holds labels, each as a list of records."""

import io
import json
import re
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

from shardwright.errors import ShardwrightError

IsFile = Callable[[str], bool]  # whether a cell names a file of the source

_FORM = 'Write one object a line, such as {"file": "a.jpg", "label": 1}, and nothing else.'
_SAMPLE = 200  # values


class JsonRecords(NamedTuple):
    records: list[tuple[int, dict[str, Any]]]  # each with its number
    unit: str  # what those numbers count
    classes: list[Any]  # in label order, where the file declares them


def _parsed(name: str, text: str, line: int = 1) -> Any:
    try:
        return json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", "too long or too deep")
        raise ShardwrightError(f"{name} line {line} is not JSON ({cause}).", _FORM) from None


def _from_list(items: list[Any]) -> list[Any]:
    """Objects, pairs of file and label, or names."""
    if all(isinstance(item, list) and len(item) == 2 for item in items):
        return [{"file": file, "label": label} for file, label in items]
    return [{"file": item} for item in items] if all(isinstance(item, str) for item in items) else items


def _from_object(document: dict[str, Any], is_file: IsFile) -> list[Any] | None:
    """The records in an object, or None if it has none and so may be a record itself."""

    def name_files(values: Any) -> bool:
        return any(isinstance(value, str) and is_file(value) for value in islice(values, _SAMPLE))

    values = list(document.values())
    if values and all(isinstance(value, list) for value in values) and "labels" not in document:
        if len(set(map(len, values))) == 1 and {"label", "class"} & document.keys():  # a list for each column
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        if any(map(name_files, values)):  # the files of each class or split
            return [{"file": file, "list": name} for name, files in document.items() for file in files]
    if name_files(document):
        return [
            {**value, "file": file} if isinstance(value, dict) else {"file": file, "label": value}
            for file, value in document.items()
        ]
    if values and all(isinstance(value, dict) for value in values) and any(name_files(v.values()) for v in values):
        return [{column: cells.get(row) for column, cells in document.items()} for row in values[0]]  # as pandas saves
    if name_files(values):
        return None
    inner = [value for value in values if value and isinstance(value, list) and isinstance(value[0], dict)]
    # COCO's list of images has no labels: its ids must not become the classes.
    inner = [records for records in inner if {"label", "class", "category"} & records[0].keys()]
    held = document.get("labels") or (inner[0] if len(inner) == 1 else None)
    if isinstance(held, dict):
        return _from_object(held, is_file) or [{"file": file, "label": label} for file, label in held.items()]
    return _from_list(held) if isinstance(held, list) else None


def _is_one_document(text: str) -> bool:
    """False for JSON Lines, whose first line is a whole object with more after it."""
    first, _, rest = text.strip().replace("\r", "\n").partition("\n")
    return text.lstrip().startswith("[") or not rest or not first.rstrip().rstrip(",").endswith("}")


def json_records(name: str, text: str, is_file: IsFile) -> JsonRecords:
    unit, classes = "record", []
    if text.lstrip().startswith(("[", "{")) and _is_one_document(text):
        document = _parsed(name, text.rstrip().removesuffix(","))
        items = _from_list(document) if isinstance(document, list) else _from_object(document, is_file)
        if items is not None and isinstance(document, dict) and isinstance(document.get("classes"), list):
            classes = document["classes"]
        records = list(enumerate([document] if items is None else items, 1))
    else:
        lines = enumerate(io.StringIO(text, newline=None), 1)
        unit, records = "line", [(n, _parsed(name, line.strip().removesuffix(",") or "{}", n)) for n, line in lines]
    for number, record in records:
        if not isinstance(record, dict):
            raise ShardwrightError(f"{name} {unit} {number} is not a JSON object.", _FORM)
        label = record.get("label")
        if (
            classes
            and (type(label) is int or label not in classes)
            and (whole := re.fullmatch(r"(-?[0-9]{1,18})(\.0)?", str(label)))
        ):
            if not 0 <= int(whole[1]) < len(classes):
                raise ShardwrightError(
                    f"{name} {unit} {number} has label {label}, but {len(classes)} classes are named."
                )
            record["label"] = classes[int(whole[1])]
    return JsonRecords(records, unit, classes)
