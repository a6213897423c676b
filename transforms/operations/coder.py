"""The coder of Arrow tables. The engine decides what bytes stand for one."""

import abc
from typing import Any

import apache_beam as beam
import pyarrow as pa

from shardwright.transforms.operations import engine


class Rows(abc.ABC):  # noqa: B024
    """The type hint of our Arrow tables. A coder registered for pa.Table itself would take over the caller's too."""


class TableCoder(beam.coders.Coder):
    def encode(self, table: pa.Table) -> bytes:
        return engine.current().encode(table)

    def decode(self, data: bytes) -> pa.Table:
        return engine.current().decode(data)

    def estimate_size(self, table: pa.Table) -> int:
        # Beam samples the size of every PCollection's first elements, by default by encoding them.
        return int(table.get_total_buffer_size())

    def to_type_hint(self) -> Any:
        return Rows


Rows.register(pa.Table)
beam.coders.registry.register_coder(Rows, TableCoder)
