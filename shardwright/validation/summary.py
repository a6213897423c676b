"""What workers learn about their rows, in a form that merges to the same result in any order and stays small."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.format import hashing

EXAMPLES = 12  # kept for each anomaly
_DISTINCT = 1 << 16  # hashes kept to count distinct things: exact below this, and within about 0.4% above


class Picture(NamedTuple):
    """A row, with what it takes to show it. Each field is a column of rows.ROW."""

    key: str
    split: str | None = None
    label: int | None = None
    reason: str | None = None
    store: str | None = None
    store_offset: int = 0
    payload_size: int = 0
    payload_hash: bytes = b""
    height: int = 0
    width: int = 0
    channels: int = 0
    dtype: str = ""
    encoding: str = ""


def pictures(table: pa.Table, at: Any) -> list[Picture]:
    columns = table.select(Picture._fields).take(np.asarray(at, np.int64)).columns
    return [Picture(*row) for row in zip(*(column.to_pylist() for column in columns), strict=True)]


Rank = tuple[Any, ...]


@dataclass
class Summary:
    counts: Counter[Any] = field(default_factory=Counter)
    # By name. Text and integer columns are the key; of the float columns `low` and `high` are bounds, the rest sums.
    tables: dict[str, pa.Table] = field(default_factory=dict)
    # By topic: how many to keep, and the sets of pictures with the lowest ranks. A rank starts with what decides.
    picks: dict[Any, tuple[int, dict[Rank, list[Picture]]]] = field(default_factory=dict)
    distinct: dict[str, hashing.Hashes] = field(default_factory=dict)
    sketches: dict[Any, Any] = field(default_factory=dict)  # tfx-bsl's

    def pick(self, topic: Any, limit: int, ranked: Iterable[tuple[Rank, list[Picture]]]) -> None:
        both = [*self.picks.get(topic, (limit, {}))[1].items(), *ranked]
        self.picks[topic] = (limit, dict(sorted(dict(both).items())[:limit]))

    def ranked(self, topic: Any) -> dict[Rank, list[Picture]]:
        return self.picks[topic][1] if topic in self.picks else {}

    def picked(self, topic: Any) -> list[list[Picture]]:
        return list(self.ranked(topic).values())

    def queues(self, kind: str) -> dict[Any, list[Picture]]:
        """The single pictures under each topic (kind, name), by name."""
        topics = sorted(topic for topic in self.picks if isinstance(topic, tuple) and topic[0] == kind)
        return {topic[1]: queue for topic in topics if (queue := [picture for (picture,) in self.picked(topic)])}

    def see(self, name: str, hashes: hashing.Hashes) -> None:
        self.distinct[name] = np.union1d(self.distinct.get(name, hashes), hashes)[:_DISTINCT]

    def seen(self, name: str) -> int:
        """How many distinct hashes were seen under this name."""
        lowest = self.distinct.get(name, np.zeros(0, np.uint64))
        return len(lowest) if len(lowest) < _DISTINCT else round((_DISTINCT - 1) / hashing.fraction(lowest)[-1])


def reduce(tables: Sequence[pa.Table]) -> pa.Table:
    """One row for each key of a Summary's table."""
    table = pa.concat_tables(tables)
    values = [column.name for column in table.schema if pa.types.is_floating(column.type)]
    keys = [name for name in table.column_names if name not in values]
    how = [(name, {"low": "min", "high": "max"}.get(name, "sum")) for name in values]
    reduced = table.group_by(keys, use_threads=False).aggregate(how)
    return reduced.rename_columns({f"{name}_{function}": name for name, function in how}).select(table.column_names)


def merge(summaries: Iterable[Summary]) -> Summary:
    merged = Summary()
    for summary in summaries:
        merged.counts.update(summary.counts)
        for name, table in summary.tables.items():
            merged.tables[name] = reduce([merged.tables[name], table]) if name in merged.tables else table
        for topic, (limit, ranked) in summary.picks.items():
            merged.pick(topic, limit, ranked.items())
        for name, hashes in summary.distinct.items():
            merged.see(name, hashes)
        for name, sketch in summary.sketches.items():
            if name in merged.sketches:
                merged.sketches[name].Merge(sketch)
            else:
                merged.sketches[name] = copy.deepcopy(sketch)
    return merged
