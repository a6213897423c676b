"""The rows of a shard, in pieces that a worker can hold.

A shard is one work item, however long --shards makes it. The rows of a long one therefore wait in staging files, and
only the files' names go through the shuffle.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.format import rows
from shardwright.planning import order
from shardwright.stages.output import Output


def set_aside(placed: pa.Table, sharding: order.Sharding, output: Output) -> pa.Table:
    """One sort range's placed records as they are or, if any shard is long, a row for each piece that was stored."""
    # One choice for all splits, since the tables of one shuffle share a schema.
    if all(sharding.records[split] <= shards * order.SHARD_RECORDS for split, shards in sharding.shards.items()):
        return placed
    split, pieces = placed["split"][0].as_py(), []
    for shard_number in pc.unique(placed["shard_number"]).to_pylist():
        members = pc.indices_nonzero(pc.equal(placed["shard_number"], shard_number).combine_chunks())
        members = members.take(pc.sort_indices(placed["position"].take(members)))
        for start in range(0, len(members), order.SHARD_RECORDS):
            piece = placed.take(members[start : start + order.SHARD_RECORDS])
            position = piece["position"][0].as_py()
            name = storage.join(
                output.staging, f"{shard_number:08x}{position:016x}.bin"
            )  # a name that `prune` knows as ours
            _write(storage.join(output.root, name), piece)
            pieces.append({"split": split, "shard_number": shard_number, "position": position, "piece": name})
    return pa.Table.from_pylist(pieces)


def _write(path: str, piece: pa.Table) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with storage.create(path, durable=False) as file, pa.ipc.new_stream(file, piece.schema, options=options) as writer:
        writer.write_table(piece)


def count(shard: pa.Table) -> int:
    return len(shard) if "piece" in shard.column_names else 1


def in_order(shard: pa.Table, output: Output) -> Iterator[pa.Table]:
    """The records of one shard by position, from all that `set_aside` gave for it."""
    shard = shard.sort_by("position")
    if "piece" not in shard.column_names:
        yield shard
        return
    for name in rows.array(shard["piece"]):
        try:
            data = storage.read(storage.join(output.root, name))
        except FileNotFoundError:
            raise BuildFailure(f"A staging file under {output.run_folder} was removed. Build again.") from None
        yield pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
