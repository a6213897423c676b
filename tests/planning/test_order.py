"""The order of the records."""

import pyarrow as pa

from shardwright.planning import order


def test_records_with_one_sort_key_are_placed_by_key_and_copy():
    table = pa.table({"sort_key": [0.5, 0.5, 0.1, 0.5], "key": list("bbca"), "copy": [2, 1, 1, 1], "split": ["t"] * 4})
    placed = order.place(table, {"start": 0, "shards": 1, "records": 4, "kept": 0, "first_shard": 0})
    assert placed["position"].to_pylist() == [3, 2, 0, 1]
