"""The bytes in which a cluster moves a table."""

import numpy as np
import pyarrow as pa
import pytest

from shardwright.format import rows
from shardwright.transforms.operations import wire

COUNT = 5000
KEYS = pa.table({"key": [f"{i}.jpg" for i in range(COUNT)]})
MIXED = rows.make(
    rows.RECORD,
    key=KEYS["key"],
    group=[None if i % 7 == 0 else "猫" * (i % 3) for i in range(COUNT)],
    features=[b"\0" * (i % 2) for i in range(COUNT)],
    sum=[[float(i)] * (i % 4) for i in range(COUNT)],
    content_hash=[i.to_bytes(16) for i in range(COUNT)],
    fate="written",
)
TABLES = {
    "no columns": pa.table({}),
    "no rows": rows.RECORD.empty_table(),
    "one row": MIXED[:1],
    "chunks of slices": pa.concat_tables([MIXED[3:900], MIXED[1001:]]),
    "other types": pa.table({"a": pa.nulls(99), "b": pa.array(["x"] * 99).dictionary_encode(), "c": [{"d": 1}] * 99}),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_table_comes_back_with_its_values_and_types(table):
    data = wire.encode(table)
    assert wire.decode(data).equals(table) and not data.startswith(b"#")


def test_null_columns_cost_nothing_for_each_row_and_a_repeated_name_next_to_nothing():
    def size(count, **values):
        return len(wire.encode(rows.put(rows.conform(pa.table({"key": pa.nulls(count)}), rows.RECORD), **values)))

    assert size(100_000) - size(1) < 200
    assert size(100_000, fate="written") - size(100_000) < 300


def test_a_column_whose_start_alone_repeats_comes_back_too():
    table = pa.table({"text": np.maximum(np.arange(COUNT), 100).astype(str)})
    assert wire.decode(wire.encode(table)).equals(table)
