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
from shardwright.stages.run import Run


def set_aside(placed: pa.Table, layout: order.Layout, run: Run) -> pa.Table:
    """One bucket's placed records as they are or, if any shard is long, a row for each piece that was stored."""
    # One choice for all splits, since the tables of one shuffle share a schema.
    if all(layout.records[split] <= shards * order.SHARD_RECORDS for split, shards in layout.shards.items()):
        return placed
    split, pieces = placed["split"][0].as_py(), []
    for target in pc.unique(placed["target"]).to_pylist():
        members = pc.indices_nonzero(pc.equal(placed["target"], target).combine_chunks())
        members = members.take(pc.sort_indices(placed["position"].take(members)))
        for start in range(0, len(members), order.SHARD_RECORDS):
            piece = placed.take(members[start : start + order.SHARD_RECORDS])
            position = piece["position"][0].as_py()
            name = storage.join(run.staging, f"{target:08x}{position:016x}.bin")  # a name that `prune` knows as ours
            _write(storage.join(run.output, name), piece)
            pieces.append({"split": split, "target": target, "position": position, "piece": name})
    return pa.Table.from_pylist(pieces)


def _write(path: str, piece: pa.Table) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with storage.create(path, durable=False) as file, pa.ipc.new_stream(file, piece.schema, options=options) as writer:
        writer.write_table(piece)


def count(shard: pa.Table) -> int:
    return len(shard) if "piece" in shard.column_names else 1


def in_order(shard: pa.Table, run: Run) -> Iterator[pa.Table]:
    """The records of one shard by position, from all that `set_aside` gave for it."""
    shard = shard.sort_by("position")
    if "piece" not in shard.column_names:
        yield shard
        return
    for name in rows.array(shard["piece"]):
        try:
            data = storage.read(storage.join(run.output, name))
        except FileNotFoundError:
            raise BuildFailure(f"A staging file under {run.folder} was removed. Build again.") from None
        yield pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
