"""Parquet metadata that would stop Arrow gives our own error."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.errors import ShardwrightError
from shardwright.sources.files import parquet_footer
from support import sources as make

COLUMNS = {"image": make.image_column(make.noise(3, 2, 5)), "label": [2, 0, 1]}


def footer_of(content):
    return content[-8 - int.from_bytes(content[-8:-4], "little") : -8]


def test_the_null_counts_are_those_that_arrow_finds():
    table = {"a": [1.5] * 40, "b": [{"x": None if n % 7 == 0 else b"y" * 300, "z": [n]} for n in range(40)]}
    content = make.parquet(table, row_group_size=2)
    metadata = pq.read_metadata(io.BytesIO(content))
    due = [metadata.row_group(group).column(1).statistics.null_count for group in range(20)]
    assert parquet_footer.null_counts(footer_of(content), 1) == due and sum(due) == 6
    assert parquet_footer.null_counts(footer_of(make.parquet(table, write_statistics=False)), 1) == [None]
    assert parquet_footer.schema_depth(footer_of(content)) == 4


def test_deeply_nested_columns_are_refused_in_containers_and_tables(tmp_path):
    kind = pa.int8()
    for _ in range(60):
        kind = pa.list_(kind)
    make.write(tmp_path, {"in/a.parquet": make.parquet(COLUMNS | {"x": pa.nulls(3, kind)}, store_schema=False)})
    assert "nested 121 deep, and the limit is 100" in make.refusal(tmp_path / "in")
    make.write(tmp_path, ["images/1.png"])
    assert "nested 121 deep" in make.refusal(tmp_path / "images", labels=tmp_path / "in/a.parquet")


def test_deeply_nested_json_in_the_metadata_is_refused(tmp_path):
    pq.write_table(pa.table(COLUMNS, metadata={"huggingface": "[" * 100_000}), tmp_path / "a.parquet")
    assert "Hugging Face metadata cannot be read" in make.refusal(tmp_path)


def test_no_damage_to_the_image_columns_metadata_ends_the_process(tmp_path):
    content = make.parquet(COLUMNS, store_schema=False)
    footer = footer_of(content)
    start, refused = len(content) - 8 - len(footer), 0
    # From the start of the row groups to the name of the second column.
    for at in range(start + footer.index(b"label"), start + footer.rindex(b"path")):
        if content[at] < 64:  # the headers of fields and lists, and small numbers
            for value in (0, content[at] ^ 16):
                try:
                    make.scanned(make.write(tmp_path, {"a.parquet": content[:at] + bytes([value]) + content[at + 1 :]}))
                except ShardwrightError:
                    refused += 1
    assert refused
