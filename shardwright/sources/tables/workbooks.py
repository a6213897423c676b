"""The cells of an Excel or OpenDocument workbook. Formulas give their saved values, and are never run."""

import io
import zipfile
from collections.abc import Callable
from itertools import islice
from typing import Any

from shardwright.sources.files import Blob, names
from shardwright.sources.limits import MAX_TABLE_BYTES

WORKBOOK_SIGNATURES = (b"PK\3\4", b"\xd0\xcf\x11\xe0")

_SAMPLE = 200  # rows


def _sheets(blob: Blob) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    content = blob.whole(MAX_TABLE_BYTES)
    try:
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                size = sum(member.file_size for member in archive.infolist())
            if size > MAX_TABLE_BYTES:
                raise blob.error(f"unpacks to {size:,} bytes, and the limit for a label table is {MAX_TABLE_BYTES:,}.")
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        return {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise blob.error(f"is not a workbook that can be read ({error}).", "Save the table as CSV.") from None


def _whole(value: Any) -> Any:
    """A workbook stores 7 as 7.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def sheet_with_files(blob: Blob, is_file: Callable[[Any], bool]) -> list[list[Any]]:
    """The rows of the one sheet that lists the images."""
    sheets = {name: [list(map(_whole, row)) for row in rows] for name, rows in _sheets(blob).items() if rows}

    def listed(rows: list[list[Any]]) -> int:
        return sum(any(is_file(v) or names.named_as_image(str(v)) for v in row) for row in islice(rows, _SAMPLE))

    counts = {name: listed(rows) for name, rows in sheets.items()}
    rivals = [name for name, count in counts.items() if count > 1] or sorted(counts, key=lambda n: -counts[n])[:1]
    if len(rivals) > 1:
        raise blob.error(
            f"names images on the sheets {names.some(map(repr, rivals))}.",
            "Save each that you need as a file of its own, and give --labels once for each.",
        )
    return sheets[rivals[0]] if rivals else []
