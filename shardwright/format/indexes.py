"""A version's index: a stored row for every input."""

from collections.abc import Sequence

import pyarrow as pa

from shardwright.format import lists, rows
from shardwright.format.upgrade.indexes import sources_of, upgraded

# The columns that users see.
PUBLIC = (
    *("key", "fate", "reason", "split", "label", "class", "group", "copies", "shard", "offset"),
    *("source_format", "source_height", "source_width", "relabelled_from"),
)
BEHIND_PUBLIC = tuple("class_names" if name == "class" else name for name in PUBLIC)


def read(path: str, names: Sequence[str] = rows.INDEX.names) -> pa.Table:
    """These columns of one file, of any format. Raises FileNotFoundError, or ValueError for a damaged file."""
    stored = rows.read_columns(path, sources_of(names))
    return rows.conform(upgraded(stored), pa.schema(map(rows.INDEX.field, names)))


def public(table: pa.Table) -> pa.Table:
    """The columns PUBLIC, from those of BEHIND_PUBLIC."""
    return table.append_column("class", lists.joined(table["class_names"])).select(PUBLIC)
