"""The coder of Arrow tables. The engine decides what bytes stand for one."""

import abc
from typing import Any

import apache_beam as beam
import pyarrow as pa

from shardwright.transforms.operations import engine
from shardwright.transforms.operations.spool import Spooled


class Rows(abc.ABC):  # noqa: B024
    """The type hint of our Arrow tables. A coder registered for pa.Table itself would take over the caller's too."""


class TableCoder(beam.coders.Coder):
    def encode(self, table: engine.Passed) -> bytes:
        return engine.current().encode(table)

    def decode(self, data: bytes) -> engine.Passed:
        return engine.current().decode(data)

    def estimate_size(self, table: engine.Passed) -> int:
        # Beam samples the size of every PCollection's first elements, by default by encoding them.
        return table.size if isinstance(table, Spooled) else int(table.get_total_buffer_size())

    def to_type_hint(self) -> Any:
        return Rows


Rows.register(pa.Table)
Rows.register(Spooled)
beam.coders.registry.register_coder(Rows, TableCoder)
