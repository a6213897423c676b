"""The engine of one process of a local build: its tables wait in the spool that all the processes share."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from shardwright.transforms.operations.engine import Calls, Columns, Engine, Length, Passed, Place
from shardwright.transforms.operations.spool import Spool, Spooled


@dataclass
class SpoolingEngine(Engine):
    """It makes every call itself. A column's place is the spooled table that has it."""

    spool: Spool
    cores: int = 1
    least_chunks = 1  # a chunk that is cut is read more than once, so the source's own are kept

    def spooled(self, table: Passed) -> Spooled:
        return table if isinstance(table, Spooled) else self.spool.put(table)

    def encode(self, table: Passed) -> bytes:
        return bytes(self.spooled(table))

    def decode(self, data: bytes) -> Passed:
        return Spooled.of_bytes(data)

    def open(self, table: Passed, columns: Columns = None) -> pa.Table:
        return self.spool.get(table, columns) if isinstance(table, Spooled) else table

    def store(self, table: Passed, folder: str) -> dict[str, Place]:
        names = self.spool.column_names(table) if isinstance(table, Spooled) else table.column_names
        return dict.fromkeys(names, self.spooled(table)) if names else {}

    def load(self, places: Mapping[str, Place], folder: str) -> pa.Table:
        wanted = defaultdict[Spooled, set[str]](set)
        for name, place in places.items():
            wanted[place].add(name)
        tables = {place: self.spool.get(place, names) for place, names in wanted.items()}
        return pa.table({name: tables[place][name] for name, place in places.items()})

    def calls(self, length: Length) -> Calls:
        return Calls()

    def stream_calls(self) -> Calls:
        return Calls()

    def report(self, stage: str, count: int) -> None:
        """Only the driver shows progress."""
