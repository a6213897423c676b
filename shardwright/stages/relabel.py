"""--relabel: a table of key and class, which overrides the source's labels."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format import rows
from shardwright.format.manifest import Anomaly
from shardwright.sources.files.blobs import Blob
from shardwright.sources.tables.label_table import Row, read_label_table
from shardwright.validation.wording import counted, listed

_KEYS = ("key", "file", "filename", "file_name", "path", "image")
_CLASSES = ("class", "label", "class_name")


def _plain(key: str) -> str:
    """A key as any system or spreadsheet spells it. Our own CSVs put an apostrophe before what looks like a formula."""
    return re.sub(r"^(\./|'(?=[=+\-@]))", "", unicodedata.normalize("NFC", key).replace("\\", "/"))


def _header(found: Sequence[Row]) -> int | None:
    titles = ({cell.lower() for cell in cells} for _, cells in found)
    return next((at for at, cells in enumerate(titles) if cells & {*_KEYS} and cells & {*_CLASSES}), None)


@functools.lru_cache(maxsize=1)
def _read(path: str, run_id: str) -> dict[str, str]:
    """Read once in each process and run."""
    if (entry := storage.stat(path)) is None:
        raise ShardwrightError(f"--relabel: there is no file {path}.")
    try:
        table = read_label_table(Blob.of(entry, storage.name(path)), _header, lambda cell: "." in cell or "/" in cell)
    except ShardwrightError as error:
        if str(error).endswith("has no rows."):  # a review that changed no label
            return {}
        raise ShardwrightError(f"--relabel: {str(error).removeprefix('--labels: ')}") from None
    titles = [title.lower() for title in table.columns]
    if "suggested" in titles:
        raise ShardwrightError(
            f"--relabel: {table.name} is an audit's list of suspects, whose `class` is the label in doubt. Review them "
            "in its report.html, and give the file that you save there."
        )
    if table.headed:
        key, label = (
            next((titles.index(name) for name in names if name in titles), None) for names in (_KEYS, _CLASSES)
        )
    else:
        key, label = (0, 1) if len(titles) == 2 else (None, None)
    if key is None or label is None:
        raise ShardwrightError(f"--relabel: {table.name} needs the two columns key and class, as in cat/1.jpg,dog.")
    classes: dict[str, str] = {}
    for line, cells in table.rows:
        where, name = f"--relabel: {table.name} {table.unit} {line}", re.sub(r"^'(?=[=+\-@])", "", cells[label])
        if not cells[key] or not name:
            raise ShardwrightError(
                f"{where} has no {'class' if cells[key] else 'key'}. Fill it in, or delete the line."
            )
        if (earlier := classes.setdefault(_plain(cells[key]), name)) != name:
            raise ShardwrightError(
                f"{where} puts {cells[key]!r} in {name!r}, and an earlier one in {earlier!r}. Keep one."
            )
    return classes


@dataclass(frozen=True)
class Relabelling:
    """The graph holds the file's path alone, since the table may be long."""

    path: str
    run_id: str

    def classes(self) -> dict[str, str]:
        return _read(self.path, self.run_id)

    def apply(self, table: pa.Table, name: Callable[[str, bool, str], str]) -> pa.Table:
        """Rows with their new classes, and the old ones in `relabelled_from`. `name` spells a class as the source's."""
        classes, keys = self.classes(), table["key"].to_pylist()
        numbered = rows.mask(table["numbered"])
        new = [classes.get(_plain(key)) for key in keys]
        new = [label and name(label, numbered[at] and label.isdecimal(), keys[at]) for at, label in enumerate(new)]
        listed_rows = [label is not None for label in new]
        table = rows.put(table, relabelled_from=pa.nulls(len(table), pa.string()))
        return rows.put_where(table, listed_rows, relabelled_from=table["class_name"].fill_null(""), class_name=new)

    def warnings(self, matched: Collection[str], invented: Sequence[str]) -> Iterator[Anomaly]:
        """`invented` are the classes that have no image but those that this table puts there."""
        if unmatched := sorted(self.classes().keys() - map(_plain, matched)):
            message = (
                f"{counted(len(unmatched), 'key in --relabel matches', 'keys in --relabel match')} no input: "
                f"{listed(unmatched)}. `shardwright index` lists the keys."
            )
            yield Anomaly(
                kind="layout", severity="warning", message=message, count=len(unmatched), examples=unmatched[:12]
            )
        if invented:
            message = (
                f"--relabel makes {counted(len(invented), 'class', 'classes')} that the source does not have: "
                f"{listed(invented)}. Check the spelling; after mending it, --renumber frees the label id."
            )
            yield Anomaly(kind="layout", severity="warning", message=message, count=len(invented))


def invented(relabelled: Mapping[str, str | None], sizes: Mapping[str, int], known: Collection[str]) -> list[str]:
    """From the class of each relabelled key that is in play, and the size of every class."""
    return sorted(
        name
        for name, count in Counter(relabelled.values()).items()
        if name and name not in known and count == sizes.get(name)
    )
