"""Tables that move without their uniform columns."""

import numpy as np
import pyarrow as pa
import pytest

from shardwright.format import rows, uniform

COUNT = 3000
ROWS = rows.make(
    rows.RECORD,
    key=[f"{i}.jpg" for i in range(COUNT)],
    fate="written",
    decoded=False,
    content_hash=bytes(16),
    class_names=[["cat"]] * COUNT,
    group=[None] + ["a"] * (COUNT - 1),
    reason=["a"] * (COUNT - 1) + [None],
    split=["train"] * (COUNT - 1) + ["test"],
    label=[1] + [0] * (COUNT - 1),
    file=["", "aa"] * (COUNT // 2),
)
TABLES = {
    "no columns": pa.table({}),
    "no rows": ROWS[:0],
    "a few rows": ROWS[:5],
    "many rows": ROWS,
    "enough rows to share their columns": pa.concat_tables([ROWS[1:-1]] * 3),
    "a slice that is more uniform than the whole": ROWS[1:-1],
    "chunks that are each uniform": pa.concat_tables([ROWS[1:900], rows.put(ROWS[900:-1], fate="rejected")]),
    "a schema that says more": ROWS.select(["fate"]).cast(pa.schema([pa.field("fate", "string", False)], {"a": "b"})),
    "other types": pa.table({"a": pa.nulls(999), "b": [{"c": 1}] * 999, "d": pa.nulls(999, rows.FAULT)}),
}


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_a_table_comes_back_with_its_values_and_types(table):
    data = uniform.encode(table)
    assert uniform.decode(data).equals(table, check_metadata=True)
    assert uniform.decode(data, table.column_names[1::2]) == table.select(table.column_names[1::2])


@pytest.mark.parametrize("table", list(TABLES.values())[1:], ids=list(TABLES)[1:])
def test_taking_gives_what_arrow_gives(table):
    order = np.random.default_rng(0).permutation(len(table))
    selections = [order, order[:1], order[:0], order.repeat(2)]
    assert list(uniform.take_each(table, selections)) == list(map(table.take, selections))


def test_a_table_without_columns_keeps_its_length():
    assert uniform.decode(uniform.encode(ROWS.select([]))).shape == (COUNT, 0)


def test_shared_columns_keep_their_own_values_types_and_lengths():
    for length, value in [(9000, 1), (20_000, True), (10_000, 1), (9000, "1"), (9000, b"1"), (9000, 0)]:
        table = pa.table({"value": [value] * length})
        assert uniform.decode(uniform.encode(table)) == table


def test_zero_keeps_its_sign():
    table = pa.table({"target": np.resize([0.0, -0.0], COUNT)})
    for moved in (uniform.decode(uniform.encode(table)), uniform.take(table, np.arange(COUNT))):
        assert np.signbit(moved["target"]).sum() == COUNT // 2


def test_uniform_columns_cost_nothing_for_each_row():
    def size(count):
        return len(uniform.encode(rows.make(rows.RECORD, key=["the same"] * count, size=784, content_hash=bytes(16))))

    assert size(100_000) - size(1000) < 100
