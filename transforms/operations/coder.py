"""How a table travels between stages: as compressed bytes on a cluster, and as a number in a local build's spool."""

import abc
from typing import Any

import apache_beam as beam
import pyarrow as pa

from shardwright.transforms.operations import engine, wire


class Rows(abc.ABC):  # noqa: B024
    """The type hint of our Arrow tables. A coder registered for pa.Table itself would take over the caller's too."""


class TableCoder(beam.coders.Coder):
    def encode(self, table: pa.Table) -> bytes:
        local = engine.current()
        # A zstd stream starts with 0x28, so "#" can mark a spool number.
        return b"#%d" % local.spool.put(table) if local else wire.encode(table)

    def decode(self, data: bytes) -> pa.Table:
        local = engine.current()
        return local.spool.get(int(data[1:])) if local and data.startswith(b"#") else wire.decode(data)

    def estimate_size(self, table: pa.Table) -> int:
        # Beam samples the size of every PCollection's first elements, by default by encoding them.
        return int(table.get_total_buffer_size())

    def to_type_hint(self) -> Any:
        return Rows


Rows.register(pa.Table)
beam.coders.registry.register_coder(Rows, TableCoder)
