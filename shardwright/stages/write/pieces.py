"""The rows of a shard, in pieces that a worker can hold.

A shard is one work item, however long --shards makes it. Its rows therefore wait in staging files, one for each sort
range, and only their places go through the shuffle.
"""

import uuid
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardwright import storage
from shardwright.format import uniform
from shardwright.planning import order
from shardwright.stages.run.output import Output


def set_aside(placed: pa.Table, long: bool, output: Output) -> pa.Table:
    """Stores one sort range's placed records, and gives a row for each piece. `long` pieces are never joined again."""
    name = storage.join(output.staging, f"{uuid.uuid4().hex}.bin")  # of this attempt alone: a bundle may run twice
    listed = []
    start = 0
    with storage.create(storage.join(output.root, name), durable=False) as file:
        for piece in uniform.take_each(placed, _cut(placed)):
            data = uniform.encode(piece)
            file.write(data)
            (first,) = piece.select(["split", "shard", "shard_number", "position"])[:1].to_pylist()
            listed.append(first | {"file": name, "start": start, "size": len(data), "long": long})
            start += len(data)
    return pa.Table.from_pylist(listed)


def _cut(placed: pa.Table) -> Iterator[pa.Array]:
    """The rows of each piece, in order."""
    for shard_number in pc.unique(placed["shard_number"]).to_pylist():
        members = pc.indices_nonzero(pc.equal(placed["shard_number"], shard_number).combine_chunks())
        members = members.take(pc.sort_indices(placed["position"].take(members)))
        for start in range(0, len(members), order.SHARD_RECORDS):
            yield members[start : start + order.SHARD_RECORDS]


def _read(piece: dict[str, Any], output: Output) -> pa.Table:
    (data,) = storage.read_ranges([(storage.join(output.root, piece["file"]), piece["start"], piece["size"])])
    if len(data) < piece["size"]:
        raise output.damaged_staging()
    return uniform.decode(data)


def count(shard: pa.Table) -> int:
    """How many tables `in_order` gives."""
    return len(shard) if shard["long"][0].as_py() else 1


def in_order(shard: pa.Table, output: Output) -> Iterator[pa.Table]:
    """The records of one shard by position, from all that `set_aside` gave for it."""
    pieces = (_read(piece, output) for piece in shard.sort_by("position").to_pylist())
    yield from pieces if count(shard) > 1 else [pa.concat_tables(pieces).combine_chunks()]
