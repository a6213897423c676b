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
from shardwright.sources.files import Blob, names
from shardwright.sources.files.parquet_file import feature_kind, open_parquet
from shardwright.sources.limits import MAX_TABLE_BYTES
from shardwright.storage.text import read_text

Row = tuple[int, list[str]]
FindHeader = Callable[[Sequence[Row]], int | None]  # which of the first rows is the header
IsFile = Callable[[str], bool]  # whether a cell names a file of the source

_SEPARATORS = "\t;,|"
_SAMPLE = 200  # rows
_JSON_FORM = 'Write one object a line, such as {"file": "a.jpg", "label": 1}, and nothing else.'
_JSON = re.compile(r'^[ \t]*(\{\s*("|$)|\[\s*\{)', re.MULTILINE)


@dataclass
class LabelTable:
    name: str
    columns: list[str]  # "1", "2"... without a header
    rows: list[Row]  # each as wide as `columns`
    headed: bool = True
    unit: str = "line"
    separator: str = ""
    texts: set[str] = field(default_factory=set)  # columns that the file itself declares to be text
    nested: set[str] = field(default_factory=set)  # columns that hold lists or objects

    def values(self, column: str) -> list[str]:
        if column in self.nested:
            raise ShardwrightError(f"{self.name} has lists or objects in {column!r}, not one value for an image.")
        at = self.columns.index(column)
        return [cells[at] for _, cells in self.rows]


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


def _separator(text: str, is_file: IsFile) -> str:
    """The one that gives most rows the same number of cells. csv.Sniffer is misled by a title above the header."""
    start = text[: 2**20]

    def agreement(separator: str) -> tuple[int, int, int]:
        rows = [cells for _, cells in islice(_split_rows(start, separator, False), _SAMPLE)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        count = max(widths.values(), default=0)
        return count, sum(any(map(is_file, cells)) for cells in rows), start.count(separator)

    best = max(_SEPARATORS, key=agreement)
    (count, files, _), (spaced, spaced_files, _) = agreement(best), agreement(" ")
    # Spaces also occur inside names, so a space is the separator only if it fits far more rows.
    return " " if spaced >= 2 * count and (spaced_files > files or not (files or count)) else best


def _delimited(name: str, text: str, find_header: FindHeader, is_file: IsFile) -> LabelTable:
    separator = _separator(text, is_file)
    try:
        rows = list(_split_rows(text, separator, True))
    except ValueError as error:
        raise ShardwrightError(f"{name} {error}") from None
    if (at := find_header(rows[:_SAMPLE])) is None:
        # A lone cell above the table is a title, unless it is a file whose label is empty.
        rows = rows[next((i for i, (_, cells) in enumerate(rows) if len(cells) > 1 or is_file(cells[0])), 0) :]
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        header = [""] * max(widths, key=widths.__getitem__, default=1)
    else:
        header = rows[at][1]
        rows = [row for row in rows[at + 1 :] if row[1] != header]  # concatenated files repeat the header
        # R and CelebA give the first column no title.
        if separator == " " and {len(cells) for _, cells in rows} == {len(header) + 1}:
            header = ["", *header]
    for line, cells in rows:
        if len(cells) > len(header):
            raise ShardwrightError(
                f"{name} line {line} has {len(cells)} cells, and the table {len(header)} columns. "
                f"A value with {separator!r} in it needs quotation marks."
            )
        cells += [""] * (len(header) - len(cells))
    columns = [title or str(number) for number, title in enumerate(header, 1)]
    return LabelTable(name, columns, rows, headed=at is not None, separator=separator)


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
    return _clean(value.decode(errors="backslashreplace") if isinstance(value, bytes) else names.as_unicode(str(value)))


def _parsed(text: str) -> Any:
    return json.loads(text, parse_constant=lambda _: None)


def _json(name: str, text: str) -> LabelTable:
    """JSON Lines, or one list of objects."""
    unit, line = "line", 1
    try:
        if text.lstrip().startswith("["):
            unit, records = "record", list(enumerate(_parsed(text), 1))
        else:
            records = []
            for line, content in enumerate(io.StringIO(text, newline=None), 1):
                records.append((line, _parsed(content.strip().removesuffix(",") or "{}")))
    except (ValueError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", "too long or too deep")
        raise ShardwrightError(f"{name} line {line} is not JSON ({cause}). {_JSON_FORM}") from None
    for number, record in records:
        if not isinstance(record, dict):
            raise ShardwrightError(f"{name} {unit} {number} is not a JSON object. {_JSON_FORM}")
    return _from_records(name, records, unit)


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


def read_label_table(path: str, find_header: FindHeader, is_file: IsFile) -> LabelTable:
    """The kind of table is told by its content."""
    if not (entry := storage.stat(path)):
        raise ShardwrightError(f"--labels: there is no file {path}.")
    blob = Blob.of(entry, names.as_unicode(storage.name(path)))
    if entry.size > MAX_TABLE_BYTES:
        raise blob.error(f"has {entry.size:,} bytes, and the limit for a label table is {MAX_TABLE_BYTES:,}.")
    if (head := blob.head(4)) in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        raise blob.error("is a spreadsheet or an archive. Save the table as CSV.")
    if head == b"PAR1":
        table = _parquet(blob)
    else:
        text = read_text(path, "--labels")
        # The second line counts too, so that JSON below a comment gets a message about JSON.
        is_json = _JSON.search("\n".join(text.lstrip()[:1000].splitlines()[:2]))
        table = _json(blob.name, text) if is_json else _delimited(blob.name, text, find_header, is_file)
    if not table.rows:
        raise blob.error("has no rows.")
    return table
