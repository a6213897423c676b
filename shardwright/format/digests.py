"""Digests of rows. Changing how they are made changes every fingerprint, and has every kept shard written again."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.format import hashing, rows

# All that decides an image's records, besides their copy numbers, and the split that they lie in. The fingerprint and
# --keep-shards both go by it, so a column that reaches a record must be listed here.
RECORD = ("key", "split", "label", "payload_hash", "features", "annotation_hash", "labels")


def present(table: pa.Table, names: Iterable[str] = RECORD) -> list[str]:
    """Without the columns of annotations, if the table has none."""
    return [name for name in names if name in table.column_names or name not in rows.ANNOTATED.names]


def of_rows(table: pa.Table, names: Iterable[str] = RECORD) -> hashing.Hashes:
    """A hash of these columns, for each row."""
    hashes = np.zeros(len(table), np.uint64)
    for name in present(table, names):
        column = table[name].combine_chunks()
        if pa.types.is_list(column.type):
            column = pc.binary_join(column.cast(pa.list_(pa.string())), "\n")
        if column.type == rows.HASH:
            more = hashing.of_digests(column)
        elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            more = rows.array(column).astype(np.float64).view(np.uint64)
        else:
            coded = column.dictionary_encode(null_encoding="encode")
            more = hashing.of_text(coded.dictionary)[rows.array(coded.indices)]
        hashes = hashing.mix(hashes + np.uint64(0x9E3779B97F4A7C15)) ^ more
    return hashing.mix(hashes)


def total(table: pa.Table, names: Iterable[str]) -> int:
    """The sum of those hashes, which no order of the rows changes."""
    hashes = of_rows(table, names)
    return (int((hashes >> np.uint64(32)).sum()) << 32) + int((hashes & np.uint64(0xFFFFFFFF)).sum())
