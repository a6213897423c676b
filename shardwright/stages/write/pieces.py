"""The rows of a shard, in pieces that a worker can hold.

A shard is one work item, however long --shards makes it. The rows of a long one therefore wait in staging files, and
only the files' names go through the shuffle. On a cluster those of every shard do, which saves a shuffle of whole rows.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.format import rows
from shardwright.planning import order
from shardwright.stages.run.output import Output


def set_aside(placed: pa.Table, long: bool, output: Output) -> pa.Table:
    """Stores one sort range's placed records, and gives a row for each piece. `long` pieces are never joined again."""
    pieces = []
    for shard_number in pc.unique(placed["shard_number"]).to_pylist():
        members = pc.indices_nonzero(pc.equal(placed["shard_number"], shard_number).combine_chunks())
        members = members.take(pc.sort_indices(placed["position"].take(members)))
        for start in range(0, len(members), order.SHARD_RECORDS):
            piece = placed.take(members[start : start + order.SHARD_RECORDS])
            (first,) = piece.select(["split", "shard", "shard_number", "position"])[:1].to_pylist()
            # `prune` knows a name of hexadecimal digits as ours.
            name = storage.join(output.staging, f"{shard_number:08x}{first['position']:016x}.bin")
            _write(storage.join(output.root, name), piece)
            pieces.append(first | {"piece": name, "long": long})
    return pa.Table.from_pylist(pieces)


def _write(path: str, piece: pa.Table) -> None:
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with storage.create(path, durable=False) as file, pa.ipc.new_stream(file, piece.schema, options=options) as writer:
        writer.write_table(piece)


def _read(name: str, output: Output) -> pa.Table:
    try:
        data = storage.read(storage.join(output.root, name))
    except FileNotFoundError:
        raise BuildFailure(f"A staging file under {output.run_folder} was removed. Build again.") from None
    return pa.ipc.open_stream(data, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def count(shard: pa.Table) -> int:
    """How many tables `in_order` gives."""
    return len(shard) if "piece" in shard.column_names and shard["long"][0].as_py() else 1


def in_order(shard: pa.Table, output: Output) -> Iterator[pa.Table]:
    """The records of one shard by position, from its placed records or from all that `set_aside` gave for it."""
    shard = shard.sort_by("position")
    if "piece" not in shard.column_names:
        yield shard
        return
    pieces = (_read(name, output) for name in rows.array(shard["piece"]))
    yield from pieces if count(shard) > 1 else [pa.concat_tables(pieces).combine_chunks()]
