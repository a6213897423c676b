"""How long ago the files that label an input were last written. A source gives that in a column of its references."""

import time
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from shardwright import storage
from shardwright.format import rows

COLUMN = "annotation_age"  # in seconds; null where no file but the image has a say
CHANGING = -1.0  # the age of a file that changed or vanished during the build. It is below every --min-age


def youngest(ages: Iterable[float | None]) -> float | None:
    return min((age for age in ages if age is not None), default=None)


def since(modified: float | None) -> float | None:
    """A date far in the future says nothing about a file's age, and must not defer it for ever."""
    return None if modified is None else abs(time.time() - modified)


def now(read: storage.FileEntry) -> float | None:
    """Of a file that was read in this state. Ask after its images were found, or a change in between is missed."""
    entry = storage.stat(read.path)
    return since(entry.modified) if entry and entry.stamp == read.stamp else CHANGING


def add(references: pa.Table, ages: float | Sequence[float | None] | None) -> pa.Table:
    """The references with the age of one further file, for all of them or for each."""
    column = rows.column(ages, pa.float64(), len(references))
    if COLUMN in references.column_names:
        return rows.put(references, **{COLUMN: pc.min_element_wise(references[COLUMN], column)})
    return rows.put(references, **{COLUMN: column})
