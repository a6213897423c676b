"""A label table as people save it, as rows of text with their line numbers."""

import csv
import io
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pyarrow as pa

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.sources import names
from shardwright.sources.blobs import Blob
from shardwright.sources.limits import MAX_TABLE_BYTES
from shardwright.sources.parquet import feature_kind, open_parquet
from shardwright.text import read_text

Row = tuple[int, list[str]]

_SEPARATORS = "\t;,|"
_SAMPLE = 200  # rows
_NO_NUMBER = {"", "na", "n/a", "nan", "null", "none", "#n/a"}
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})")  # with a leading zero it is a code, and stays text
_REAL = re.compile(r"[+-]?((0|[1-9][0-9]{0,17})(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|[+-]?inf", re.IGNORECASE)
_LOCAL_NUMBER = re.compile(r"[+-]?[0-9]+([.,' \xa0\u202f][0-9]+)*")


@dataclass
class LabelTable:
    name: str
    columns: list[str]  # "1", "2"... without a header
    rows: list[Row]  # each as wide as `columns`
    headed: bool = True
    unit: str = "line"
    texts: set[str] = field(default_factory=set)  # columns that the file itself declares to be text
    nested: set[str] = field(default_factory=set)  # columns that hold lists or objects

    def values(self, column: str) -> list[str]:
        if column in self.nested:
            raise ShardwrightError(f"{self.name} has lists or objects in {column!r}, not one value for a picture.")
        at = self.columns.index(column)
        return [cells[at] for _, cells in self.rows]

    def typed(self, column: str) -> tuple[str, list[Any]]:
        """The kind of feature that a column makes, and its values. A missing number is None."""
        values = self.values(column)
        given = {value for value in values if value.lower() not in _NO_NUMBER}
        if column in self.texts or not given:
            return "string", values
        if {value.lower() for value in given} <= {"true", "false"}:
            return "int64", [int(value.lower() == "true") if value in given else None for value in values]
        if all(map(_INTEGER.fullmatch, given)):
            if given.issuperset(values):
                return "int64", list(map(int, values))
            if any(abs(int(value)) > 2**24 for value in given):  # NaN needs a float32, which would round them
                return "string", values
        if all(map(_REAL.fullmatch, given)):
            return "float32", [float(value) if value in given else None for value in values]
        if any("," in value for value in given) and all(map(_LOCAL_NUMBER.fullmatch, given)):
            decimal = all(_REAL.fullmatch(value.replace(",", ".")) and "." not in value for value in given)
            if decimal and any(re.search(r",(\d{1,2}|\d{4,})$|^[+-]?0,", value) for value in given):
                return "float32", [float(value.replace(",", ".")) if value in given else None for value in values]
            line, value = next((row[0], value) for row, value in zip(self.rows, values, strict=True) if "," in value)
            raise ShardwrightError(
                f"{self.name} {self.unit} {line}: the comma in {value!r} may mark decimals or thousands. "
                f"Save the column {column!r} with decimal points and no other marks."
            )
        return "string", values


def _clean(cell: str) -> str:
    return cell.strip() if cell.isascii() else unicodedata.normalize("NFC", cell.strip().strip("\ufeff\u200b").strip())


def _split_rows(text: str, separator: str, strict: bool) -> Iterator[Row]:
    """The rows that hold anything, without empty cells at their ends."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for raw in reader:
            cells = list(map(_clean, raw))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise ValueError(f"line {line} is not CSV ({error}). Is a quotation mark left open?") from None


def _separator(text: str) -> str:
    """The one that gives most rows the same number of cells. csv.Sniffer is misled by a title above the header."""

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(len(cells) for _, cells in islice(_split_rows(text[: 2**20], separator, False), _SAMPLE))
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))

    best = max(_SEPARATORS, key=agreement)
    return best if 2 * agreement(best)[0] > agreement(" ")[0] else " "


def _delimited(name: str, text: str, find_header: Callable[[Sequence[Row]], int | None]) -> LabelTable:
    separator = _separator(text)
    try:
        rows = list(_split_rows(text, separator, True))
    except ValueError as error:
        raise ShardwrightError(f"{name} {error}") from None
    if (at := find_header(rows[:_SAMPLE])) is None:
        # Above the first row of two cells there can only be a title.
        rows = rows[next((i for i, (_, cells) in enumerate(rows) if len(cells) > 1), 0) :]
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        header = [""] * max(widths, key=widths.__getitem__, default=1)
    else:
        header = rows[at][1]
        rows = [row for row in rows[at + 1 :] if row[1] != header]  # joined files repeat it
        if separator == " " and {len(cells) for _, cells in rows} == {len(header) + 1}:  # as R and CelebA write it
            header = ["", *header]
    for line, cells in rows:
        if len(cells) > len(header):
            raise ShardwrightError(
                f"{name} line {line} has {len(cells)} cells, and the table {len(header)} columns. "
                f"A value with {separator!r} in it needs quotation marks."
            )
        cells += [""] * (len(header) - len(cells))
    columns = [title or str(number) for number, title in enumerate(header, 1)]
    return LabelTable(name, columns, rows, headed=at is not None)


def _from_records(name: str, records: Sequence[tuple[int, dict[str, Any]]], unit: str) -> LabelTable:
    columns = list(dict.fromkeys(column for _, record in records for column in record))
    table = LabelTable(name, [_cell(column) for column in columns], [], unit=unit)
    for line, record in records:
        table.nested.update(_cell(column) for column, value in record.items() if isinstance(value, list | dict))
        if any(cells := [_cell(record.get(column)) for column in columns]):
            table.rows.append((line, cells))
    return table


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return _clean(value.decode(errors="backslashreplace") if isinstance(value, bytes) else names.printable(str(value)))


def _json_lines(name: str, text: str) -> LabelTable:
    records = []
    for line, content in enumerate(io.StringIO(text, newline=None), 1):
        try:
            record = json.loads(content, parse_constant=lambda _: None) if content.strip() else {}
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise ShardwrightError(
                f'{name} line {line} is not one JSON object, such as {{"file": "a.jpg", "label": 1}}.'
            )
        records.append((line, record))
    return _from_records(name, records, "line")


def _parquet(blob: Blob) -> LabelTable:
    with open_parquet(blob) as file:
        stored = file.read(use_threads=False)
        stored.validate(full=True)
        texts = {field.name for field in stored.schema if feature_kind(field.type) == "string"}
        columns = [
            stored[n].cast(pa.string()) if name in texts else stored[n] for n, name in enumerate(stored.column_names)
        ]
        records = pa.table(columns, stored.column_names).to_pylist()
    table = _from_records(blob.name, list(enumerate(records, 1)), "row")
    table.texts = texts
    return table


def read_label_table(path: str, find_header: Callable[[Sequence[Row]], int | None]) -> LabelTable:
    """The kind of table is told by its content. `find_header` says which of the first rows of a CSV is the header."""
    if not (entry := storage.stat(path)):
        raise ShardwrightError(f"--labels: there is no file {path}.")
    blob = Blob.of(entry, names.printable(storage.name(path)))
    if entry.size > MAX_TABLE_BYTES:
        raise blob.error(f"has {entry.size:,} bytes, and the limit for a label table is {MAX_TABLE_BYTES:,}.")
    if (head := blob.head(4)) in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        raise blob.error("is a spreadsheet or an archive. Save the table as CSV.")
    if head == b"PAR1":
        table = _parquet(blob)
    elif re.match(r'\s*(\{\s*("|$)|\[\s*\{)', text := read_text(path, "--labels")):
        table = _json_lines(blob.name, text)
    else:
        table = _delimited(blob.name, text, find_header)
    if not table.rows:
        raise blob.error("has no rows.")
    return table
