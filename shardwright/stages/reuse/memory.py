"""A version's memory: the splits that earlier versions of its draw gave, and that its own index may not show.

A row says that this key, with this content and in this group, was in this split, and what the image looks like. Rows
are only ever left out when the new index repeats them. Here a reference finds its split by key and by content; once it
is decoded, planning/recall/ goes by its looks.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright import storage
from shardwright.format import lists, rows
from shardwright.format.splits import TRAIN
from shardwright.planning.grouping import look_up, positions, total_by
from shardwright.stages.reuse import stored_looks
from shardwright.stages.run.output import Output
from shardwright.stages.run.previous import Previous

# That `of_index` reads, besides the key and the prepared ones.
INDEX_COLUMNS = ("group", "split", "previous_split", "fate")
_IDENTITY = ["key", "content_hash", "group", "previous_split"]
_PUBLISHED = pa.array(["written", "balanced_out"])  # any later balancing may write the second kind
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
    table = rows.read_parquet(path, rows.MEMORY)
    return _rolled_back(rows.put(table, used_in=pc.coalesce(table["used_in"], table["version"])), previous)


def of_index(table: pa.Table, number: int, previous: Previous) -> pa.Table:
    """Index rows with the columns of a memory. A row that was given no split does not speak for its group."""
    group = pc.if_else(table["split"].is_valid(), table["group"], pa.scalar(None, pa.string()))
    split = pc.coalesce(table["split"], table["previous_split"])
    used = rows.mask(pc.not_equal(split, TRAIN)) | rows.mask(pc.is_in(table["fate"], _PUBLISHED))
    used_in = used * (previous.past.built if number == previous.number else number)
    table = rows.put(table, group=group, previous_split=split, version=number, used_in=used_in)
    return _rolled_back(table, previous)


def _rolled_back(table: pa.Table, previous: Previous) -> pa.Table:
    """A rollback takes back the consent to train on an image, but not the fact that one was held out."""
    abandoned = pc.greater(table["used_in"], previous.past.built)
    return rows.put_where(table, pc.and_(abandoned, pc.equal(table["previous_split"], TRAIN)), used_in=0)


def _each_once(known: pa.Table) -> pa.Table:
    """The rows that give a split, newest first. Of equal ones the newest stays, with what only the others know."""
    table = rows.only(known.select([*rows.MEMORY.names, *stored_looks.COLUMNS]), known["previous_split"].is_valid())
    table = table.sort_by([("version", "descending"), ("previous_split", "ascending")])
    if pc.count_distinct(table["key"]).as_py() == len(table):
        return table
    row = np.arange(len(table))
    having = {
        "used": rows.array(table["used_in"]) > 0,
        "seen": rows.mask(table["looks"].is_valid()),
        "stored": rows.mask(table["store"].is_valid()),
    }
    marked = rows.put(table.select(_IDENTITY), row=row, **{n: pa.array(row, mask=~has) for n, has in having.items()})
    first = total_by(marked, _IDENTITY, row="min", **dict.fromkeys(having, "min")).sort_by("row")
    return rows.put(
        table.take(first["row"]),
        used_in=table["used_in"].take(first["used"]).fill_null(0),
        looks=table["looks"].take(first["seen"]),
        **{name: table[name].take(first["stored"]) for name in stored_looks.COLUMNS},
    )


def _stays(table: pa.Table, previous: Previous) -> NDArray[np.bool_]:
    """The references that the plan will leave in their `previous_split`."""
    past = previous.past
    if past.by_class:
        splits = class_splits(previous)
        names = lists.first(table["class_names"])
        given = pa.array(splits.values(), pa.string()).take(positions(names, pa.array(splits, pa.string())))
        given = pc.if_else(names.is_null(), TRAIN, given)
    else:
        kept = pa.array([name for name in past.divided if name not in past.reopened], pa.string())
        given = kept.take(positions(table["previous_split"], kept))
    return rows.mask(pc.equal(pc.coalesce(table["split"], given), table["previous_split"]))


def by_key(table: pa.Table, known: pa.Table, same: NDArray[np.bool_], previous: Previous) -> tuple[pa.Table, pa.Table]:
    """The references with the splits of their keys, and the new version's memory of these keys.

    `same` marks the references that are certainly what the current version has under their keys. Those that are so, or
    may turn out to be, and keep their split, get the `used_in` of their earlier selves.
    """
    if not previous.has_memory:
        splits = known.select(["key", "previous_split"]).filter(known["published"])
        split = look_up(table["key"], splits, "key")["previous_split"]
        return rows.put(table, previous_split=split), rows.MEMORY.empty_table()
    earlier = _each_once(known)
    at = positions(table["key"], earlier["key"])
    newest = earlier.select([*_IDENTITY, "used_in"]).take(at)
    table = rows.put(table, previous_split=newest["previous_split"])
    familiar = rows.in_play(table) & _stays(table, previous) & rows.alike(table["group"], newest["group"])
    for content in ("content_hash", "known_hash"):
        familiar &= rows.mask(pc.equal(table[content], newest["content_hash"]))
    # Whatever the plan does with these rows, the new index has their content and their split.
    repeated = rows.array(at, 0)[familiar & same]
    kept = _with_looks(earlier.take(np.delete(np.arange(len(earlier)), repeated)), table, previous)
    if previous.reuses_payloads:  # --no-reuse does not trust the stamps that say so
        table = rows.put_where(table, familiar, used_in=newest["used_in"])
    partition = known["partition"][0].as_py() if len(known) else 0
    return rows.put(table, **former(table["key"], kept)), rows.put(kept, partition=partition)


def _with_looks(memory: pa.Table, references: pa.Table, previous: Previous) -> pa.Table:
    """Rows of `rows.MEMORY`. One that has no looks takes them from its shard, unless its source is still there."""
    lacking = rows.mask(memory["looks"].is_null()) & rows.mask(memory["store"].is_valid())
    if lacking.any():
        now = look_up(memory["key"], references.select(["key", "seen_hash"]).filter(rows.in_play(references)), "key")
        lacking &= ~rows.mask(pc.equal(now["seen_hash"], memory["content_hash"]))
        found = stored_looks.of_payloads(memory.filter(lacking), previous.root)
        found = found.take(pa.array(np.cumsum(lacking) - 1, mask=~lacking))
        memory = rows.put_where(memory, lacking, looks=found, source_format=None)
    return memory.select(rows.MEMORY.names)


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


def by_content(table: pa.Table, found: pa.Table, moved: NDArray[np.bool_]) -> pa.Table:
    """An image's split goes with it to a new key, and comes before the split of what had that key.

    Copies may lie in several splits, so one that is back under its own key takes its own.
    """
    split = pc.coalesce(former_split(table), found["previous_split"], table["previous_split"])
    return rows.put_where(table, moved, previous_split=split, used_in=None)


def write(memory: pa.Table, output: Output) -> str:
    name = f"memory/rows-{memory['partition'][0].as_py():05d}.parquet"
    table = rows.conform(memory, rows.MEMORY).sort_by([(name, "ascending") for name in _IDENTITY])
    rows.write_parquet(storage.join(output.version_folder, name), table)
    return name
