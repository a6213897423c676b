"""Tables that wait in storage while only their names travel.

A runner holds a step's whole input until its side inputs have come, and Flink holds it on the heap. So rows that need
a late value are parked, and the step gets a `Parked`. Each column is stored by itself: a step reads those that it
names, and stores again only those that it changed. A local build parks in its spool, and any other in staging files.
"""

import uuid
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.transforms.operations import engine, wire


@dataclass(frozen=True)
class Parked:
    folder: str
    partition: int | None
    length: int  # in rows
    columns: dict[str, Any]  # by name, a number in the spool, or a file's name, an offset and a length

    def load(self, names: Collection[str] | None = None) -> pa.Table:
        """The table, or those of the named columns that it has."""
        places = {name: place for name, place in self.columns.items() if names is None or name in names}
        if local := engine.current():
            return pa.table({name: local.spool.get(number)[name] for name, number in places.items()})
        ranges = [(storage.join(self.folder, file), start, size) for file, start, size in places.values()]
        found = storage.read_ranges(ranges)
        if any(len(data) < size for data, (_, _, size) in zip(found, ranges, strict=True)):
            raise BuildFailure(f"A staging file under {self.folder} was removed or cut short. Build again.")
        return pa.table({name: wire.decode(data)[name] for name, data in zip(places, found, strict=True)})

    def amend(self, loaded: pa.Table, result: pa.Table) -> Self:
        """With the columns that `result` adds to `loaded`, or changes. Its rows must be the same, in the same order."""
        before = set(loaded.column_names)
        changed = [name for name in result.column_names if name not in before or not result[name].equals(loaded[name])]
        if "key" in changed or len(result) != len(loaded):
            raise RuntimeError("A step that amends a parked table moved its rows")
        return replace(self, columns=self.columns | _store(result.select(changed), self.folder))


def park(table: pa.Table, folder: str) -> Parked:
    partition = table["partition"][0].as_py() if len(table) and "partition" in table.column_names else None
    return Parked(folder, partition, len(table), _store(table, folder))


def _store(table: pa.Table, folder: str) -> dict[str, Any]:
    columns = {name: table.select([at]) for at, name in enumerate(table.column_names)}
    if local := engine.current():
        return {name: local.spool.put(column) for name, column in columns.items()}
    file, places, data = f"{uuid.uuid4().hex}.bin", {}, bytearray()  # of this attempt alone: a bundle may run twice
    for name, column in columns.items():
        encoded = wire.encode(column)
        places[name] = file, len(data), len(encoded)
        data += encoded
    if places:
        storage.write(storage.join(folder, file), bytes(data), durable=False)
    return places
