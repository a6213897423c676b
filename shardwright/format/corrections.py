"""corrections.parquet: the images that each line of --relabel, --exclude and --exclude-from has been found to mean."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format import rows

FILE = "corrections.parquet"


class Line(NamedTuple):
    option: str  # relabel, exclude or exclude_from
    text: str  # a key, a folder or a pattern
    label: str | None = None  # None in a line that excludes

    @property
    def name(self) -> tuple[bool, str]:
        """By which it is known again, though its class is changed or it moves between --exclude and a file."""
        return self.label is None, self.text


class Binding(NamedTuple):
    """A line and one of its images, which may since have left the source."""

    line: Line
    key: str | None = None  # None for a line that has never matched
    content: bytes | None = None  # None where the image could not be hashed
    stamp: str | None = None
    witness: bool = False  # the line is a folder or a pattern, and this is one of a few of its files


_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in (*Line._fields, "key")),
        ("content", rows.HASH),
        ("stamp", pa.string()),
        ("witness", pa.bool_()),
    ]
)


def encode(bindings: Iterable[Binding]) -> bytes:
    records = [binding.line._asdict() | binding._asdict() for binding in bindings]
    return rows.as_parquet(pa.Table.from_pylist(records, _SCHEMA))


@functools.lru_cache(maxsize=1)
def read(version_folder: str) -> list[Binding]:
    path = storage.join(version_folder, FILE)
    try:
        columns = rows.read_parquet(path, schema=_SCHEMA).to_pydict().values()
    except (FileNotFoundError, ValueError) as error:
        raise ShardwrightError(
            f"{path} is missing or damaged, and it says which images are corrected. Restore it, or check the lines "
            "of --relabel and --exclude-from and build with --accept corrections."
        ) from error
    return [Binding(Line(option, text, label), *image) for option, text, label, *image in zip(*columns, strict=True)]
