"""A version's memory: the splits that earlier versions of its draw gave, and that its own index may not show.

A row says that this key, with this content and in this group, was in this split. Rows are only ever left out when the
new index repeats them.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright import storage
from shardwright.format import rows
from shardwright.planning.grouping import look_up, total_by
from shardwright.stages.output import Output
from shardwright.stages.previous import Previous

INDEX_COLUMNS = ("group", "split", "previous_split")  # that `of_index` reads, besides the key and the prepared ones
_IDENTITY = ["key", "content_hash", "group", "previous_split"]
# For each key, the contents that it once had and their splits, newest first.
FORMER = pa.schema([("former_hashes", pa.list_(rows.HASH)), ("former_splits", pa.list_(pa.string()))])


def class_splits(previous: Previous) -> dict[str, str]:
    """--split-by class: the split of every class that the draw has had."""
    current = previous.manifest()
    if current is None or not previous.keeps_splits:
        return {}
    manifests = [*(manifest for _, manifest in reversed(previous.other_manifests())), current]
    splits = {name: split for manifest in manifests for name, split in manifest.class_splits.items()}
    return {name: split for name, split in splits.items() if split not in previous.past.reopened}


def read(path: str, previous: Previous) -> pa.Table:
    return rows.read_parquet(path, schema=rows.MEMORY)


def of_index(table: pa.Table, number: int, previous: Previous) -> pa.Table:
    """Index rows with the columns of a memory. A row that was given no split does not speak for its group."""
    group = pc.if_else(table["split"].is_valid(), table["group"], pa.scalar(None, pa.string()))
    split = pc.coalesce(table["split"], table["previous_split"])
    return rows.put(table, group=group, previous_split=split, version=pa.repeat(pa.scalar(number), len(table)))


def newest_first(known: pa.Table) -> pa.Table:
    """The rows that give a split."""
    table = rows.only(known.select(rows.MEMORY.names), known["previous_split"].is_valid())
    return table.sort_by([("version", "descending"), ("previous_split", "ascending")])


def _alike(left: pa.ChunkedArray, right: pa.ChunkedArray) -> NDArray[np.bool_]:
    return rows.mask(pc.equal(left, right)) | (rows.mask(left.is_null()) & rows.mask(right.is_null()))


def without(memory: pa.Table, repeated: pa.Table) -> pa.Table:
    """Each row once, but for those that are `repeated`, which has at most a row a key."""
    now = look_up(memory["key"], repeated.select(_IDENTITY), "key")
    memory = memory.filter(~np.logical_and.reduce([_alike(memory[name], now[name]) for name in _IDENTITY]))
    first = total_by(rows.put(memory, row=np.arange(len(memory))), _IDENTITY, row="min")["row"]
    return memory.take(np.sort(rows.array(first)))


def former(keys: pa.ChunkedArray, memory: pa.Table) -> dict[str, pa.ChunkedArray]:
    """The columns of FORMER for these keys."""
    lists = total_by(memory, ["key"], content_hash="list", previous_split="list")
    found = look_up(keys, lists, "key")
    return {"former_hashes": found["content_hash"], "former_splits": found["previous_split"]}


def former_split(table: pa.Table) -> pa.ChunkedArray:
    """The split that each row had when its key last had the content `seen_hash`."""
    hashes, splits = (table[name].combine_chunks() for name in FORMER.names)
    owners = pc.list_parent_indices(hashes)
    same = pc.equal(pc.list_flatten(hashes), table["seen_hash"].take(owners))
    matches = pa.table({"row": owners, "split": pc.list_flatten(splits)}).filter(same)
    return look_up(pa.chunked_array([np.arange(len(table))]), matches, "row")["split"]


def by_key(table: pa.Table, known: pa.Table, same: NDArray[np.bool_], previous: Previous) -> tuple[pa.Table, pa.Table]:
    """The references with the splits of their keys, and the new version's memory of these keys.

    `same` marks the references that are certainly what the current version has under their keys.
    """
    earlier = newest_first(known)
    split = look_up(table["key"], earlier.select(["key", "previous_split"]), "key")["previous_split"]
    table = rows.put(table, previous_split=split)
    if not previous.has_memory:
        return table, rows.MEMORY.empty_table()
    # Whatever the plan does with these rows, the new index has their content and their split.
    lasting = same & (rows.mask(table["split"].is_null()) | _alike(table["split"], table["previous_split"]))
    kept = without(earlier, rows.only(table.select(_IDENTITY), lasting))
    partition = known["partition"][0].as_py() if len(known) else 0
    return rows.put(table, **former(table["key"], kept)), rows.put(kept, partition=partition)


def by_content(table: pa.Table, found: pa.Table, moved: NDArray[np.bool_]) -> pa.Table:
    """An image's split goes with it to a new key, and comes before the split of what had that key.

    Copies may lie in several splits, so one that is back under its own key takes its own.
    """
    split = pc.coalesce(former_split(table), found["previous_split"], table["previous_split"])
    return rows.put_where(table, moved, previous_split=split)


def write(memory: pa.Table, output: Output) -> str:
    name = f"memory/rows-{memory['partition'][0].as_py():05d}.parquet"
    table = rows.conform(memory, rows.MEMORY).sort_by([(name, "ascending") for name in _IDENTITY])
    rows.write_parquet(storage.join(output.version_folder, name), table)
    return name
