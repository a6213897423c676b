"""--keep-shards: reading where the previous version's records lie, checking its shards, and carrying them over."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shardwright import storage
from shardwright.format import digests, indexes, releases, rows
from shardwright.format.manifest import MANIFEST, Manifest, Shard
from shardwright.format.version import Version
from shardwright.history import verify
from shardwright.history.versions import contents
from shardwright.options.recipe import Recipe, changed
from shardwright.planning import keeping
from shardwright.planning.classes import Classes
from shardwright.planning.draft import Draft
from shardwright.planning.grouping import positions
from shardwright.stages.run.output import Output
from shardwright.stages.run.previous import Previous
from shardwright.storage import disk

_REPEATS = pa.schema(list(keeping.STORED)[:2])
_TOGETHER = 16  # shards that one worker has a bucket copy at once


class Carried(NamedTuple):
    """A kept shard, as the previous version has it and as the new one will."""

    split: str
    old: Shard
    new: Shard
    has_repeats: bool


def reshuffle_reason(root: str, previous: Manifest, recipe: Recipe) -> str | None:
    """Why no shard can stay, as far as that is known before the source is read."""
    if recipe.no_reuse:
        return "--no-reuse was given"
    for name in ("seed", "shards"):
        if previous.recipe[name] != getattr(recipe, name):
            return changed(name, previous.recipe[name], getattr(recipe, name))
    images = previous.fates["written"] + previous.fates["deferred"]
    if sum(split.count for split in previous.splits.values()) > images and not previous.recipe["keep_shards"]:
        return "the previous version was oversampled without --keep-shards, and does not list where its repeats lie"
    if any(shard.bytes > storage.largest_link(root) for _, shard in previous.shards()):
        return "a shard is too large for the store to copy. Give more --shards"
    return None


def stem(shard_file: str) -> str:
    return storage.name(shard_file).removesuffix(".tfrecord")


def repeats_name(shard_file: str) -> str:
    return f"repeats/{stem(shard_file)}.parquet"


def repeats(records: pa.Table) -> pa.Table:
    """The further copies among a shard's records. The index has only each image's first."""
    records = records.select([*digests.present(records), "copy"]).filter(pc.greater(records["copy"], 1))
    return rows.make(_REPEATS, digest=digests.of_records(records), copy=records["copy"])


def manifest_of(previous: Previous) -> Manifest:
    manifest = previous.manifest()
    assert manifest is not None
    return manifest


def listings(_: object, previous: Previous) -> Iterator[tuple[str, int]]:
    """The files that say where records lie, each with the number of its shard, or -1 for a file of the index."""
    manifest = manifest_of(previous)
    yield from ((name, -1) for name in manifest.index)
    listed = set(manifest.repeats)
    for number, (_, shard) in enumerate(manifest.shards()):
        if (name := repeats_name(shard.file)) in listed:
            yield name, number


def read_stored(listing: tuple[str, int], previous: Previous, count: int) -> Iterator[pa.Table]:
    """Tables of `keeping.STORED`. A file that cannot be read only keeps its shards from staying."""
    name, number = listing
    path = storage.join(str(previous.folder), name)
    try:
        if number >= 0:
            table = rows.put(rows.read_parquet(path, schema=_REPEATS), stored_shard=number)
        else:
            stored = indexes.read(path, [*digests.RECORD, "shard", "offset", "store_offset"])
            files = pa.array([shard.file for _, shard in manifest_of(previous).shards()], pa.string())
            stored = rows.put(stored, stored_shard=positions(stored["shard"], files))
            stored = rows.only(stored, stored["stored_shard"].is_valid())
            offsets = {"stored_offset": stored["offset"], "stored_payload_offset": stored["store_offset"]}
            table = rows.put(stored, digest=digests.of_records(stored), copy=1, **offsets)
    except (FileNotFoundError, ValueError):
        return
    yield rows.put(rows.conform(table, keeping.STORED), partition_count=count)


def suspects(_: object, previous: Previous) -> Iterator[int]:
    """The shards that a listing cannot vouch for: a file is missing, has another size, or was written to later."""
    found = contents(str(previous.folder))
    finished = found[MANIFEST].modified if MANIFEST in found else 0
    # `cp -p` and `rsync` restore a file's modification time, but not its change time. Our own links move that too, but
    # only before a manifest is written or a version's folder is removed.
    on_disk = not storage.is_remote(previous.root)
    linked = max(finished, disk.changed(storage.join(previous.root, releases.VERSIONS))) if on_disk else None

    def untouched(name: str, size: int) -> bool:
        if name not in found or found[name].size != size or found[name].modified > finished:
            return False
        return linked is None or disk.changed(found[name].path) <= linked

    for number, (_, shard) in enumerate(manifest_of(previous).shards()):
        if not (untouched(shard.file, shard.bytes) and untouched(shard.offsets, 8 * (shard.count + 1))):
            yield number


def damaged(number: int, previous: Previous) -> list[int]:
    manifest = manifest_of(previous)
    whole = verify.is_whole(Version(previous.root, previous.number, manifest, False), manifest.shards()[number][1])
    return [] if whole else [number]


def decide(
    tallies: Iterable[keeping.Tally], classes: Classes, damaged: Sequence[int], asked: int | None, previous: Previous
) -> keeping.Kept:
    return keeping.decide(keeping.merge(tallies), classes, manifest_of(previous), set(damaged), asked)


def to_carry(outcome: str, draft: Draft, previous: Previous) -> Iterator[list[Carried]]:
    if outcome != "published" or draft.kept is None:
        return
    manifest, found = manifest_of(previous), []
    stored, listed = manifest.shards(), set(manifest.repeats)
    for number, name in draft.kept.names().items():
        split, old = stored[number]
        # The checksum is the one from when the shard was written, so `verify` finds any damage since.
        new = old.model_copy(update={"file": name, "offsets": f"offsets/{stem(name)}.offsets"})
        found.append(Carried(split, old, new, repeats_name(old.file) in listed))
    yield from (found[start : start + _TOGETHER] for start in range(0, len(found), _TOGETHER))


def carry(shards: list[Carried], previous: Previous, output: Output) -> None:
    def link(shard: Carried) -> None:
        names = {shard.old.file: shard.new.file, shard.old.offsets: shard.new.offsets}
        if shard.has_repeats:
            names[repeats_name(shard.old.file)] = repeats_name(shard.new.file)
        for old, new in names.items():
            storage.link(storage.join(str(previous.folder), old), storage.join(output.version_folder, new))

    list(storage.concurrently(output.root, link, shards))


def not_written(table: pa.Table, output: Output) -> pa.Table:
    """The index rows that no new shard's worker writes: those with no record, and those whose first one is kept."""
    if "kept_shard" not in table.column_names:
        return table.filter(pc.equal(table["copies"], 0))
    table = rows.only(table, pc.or_(pc.equal(table["copies"], 0), table["kept_shard"].is_valid()))
    return rows.put_where(
        table,
        table["kept_shard"].is_valid(),
        shard=table["kept_shard"],
        offset=table["stored_offset"],
        store=pc.binary_join_element_wise(releases.VERSIONS, output.run_id, table["kept_shard"], "/"),
        store_offset=table["stored_payload_offset"],
    )
