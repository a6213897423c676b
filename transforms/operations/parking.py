"""Tables that wait in storage while only their names travel.

A runner holds a step's whole input until its side inputs have come, and Flink holds it on the heap. So rows that need
a late value are parked, and the step gets a `Parked`. A step reads the columns that it names, and stores again only
those that it changed. The engine decides where they lie.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from shardwright.transforms.operations import engine


@dataclass(frozen=True)
class Parked:
    folder: str
    partition: int | None
    length: int  # in rows
    columns: dict[str, engine.Place]

    def load(self, names: Collection[str] | None = None) -> pa.Table:
        """The table, or those of the named columns that it has."""
        wanted = {name: place for name, place in self.columns.items() if names is None or name in names}
        return engine.current().load(wanted, self.folder)

    def amend(self, loaded: pa.Table, result: pa.Table) -> Self:
        """With the columns that `result` adds to `loaded`, or changes. Its rows must be the same, in the same order."""
        before = set(loaded.column_names)
        changed = [name for name in result.column_names if name not in before or not result[name].equals(loaded[name])]
        if "key" in changed or len(result) != len(loaded):
            raise RuntimeError("A step that amends a parked table moved its rows")
        return replace(self, columns=self.columns | engine.current().store(result.select(changed), self.folder))


def park(table: engine.Passed, folder: str) -> Parked:
    numbers = engine.current().open(table, ["partition"])
    partition = numbers["partition"][0].as_py() if len(table) and "partition" in numbers.column_names else None
    return Parked(folder, partition, len(table), engine.current().store(table, folder))
