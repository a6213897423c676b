"""What earlier runs know about an input: its split, and where its payload lies.

An input is recognised by its key and stamp, or else by hashing it. Its split never depends on whether payloads are
reused, nor on what a killed run left.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright import hashing, rows, storage
from shardwright.building import reading
from shardwright.building.run import Run
from shardwright.building.scan import rechunk
from shardwright.errors import ShardwrightError
from shardwright.planning.grouping import firsts, look_up
from shardwright.sources.base import Source, Unread

KNOWN = pa.schema(
    [
        *(rows.INDEX.field(name) for name in ("key", "stamp", "previous_split")),
        *rows.PREPARED,
        ("published", pa.bool_()),
        ("same_preparation", pa.bool_()),
    ]
)
RECALLED = pa.schema(
    [
        *rows.ROW,  # the prepared columns of a pending row are those of its key in the previous version
        ("pending", pa.bool_()),
        ("known_hash", rows.HASH),  # the content under this key in the previous version
        ("seen_hash", rows.HASH),  # the content now
    ]
)


def files(_: object, run: Run) -> Iterator[tuple[str, bool]]:
    """Each file of earlier rows, and whether it is the previous version's."""
    for path in run.parent_files(run.parent.index if run.parent else []):
        yield path, True
    for folder in run.leftovers:
        yield from ((entry.path, False) for entry in storage.walk(folder) if entry.path.endswith(".parquet"))


def read_known(file: tuple[str, bool], run: Run) -> pa.Table | None:
    path, published = file
    with run.guard():
        try:
            table = rows.read_parquet(path, ["key", "stamp", "split", "previous_split", *rows.PREPARED.names])
        except (FileNotFoundError, ValueError) as error:
            if not published or (run.recipe.resplit and run.recipe.no_reuse):
                return None  # staging is not flushed to disk, and its own run may have removed it
            raise ShardwrightError(
                f"The current version's index cannot be read ({error}), and it holds the splits. Restore it, roll "
                "back, or start afresh with --resplit --no-reuse."
            ) from error
    remembered = pc.coalesce(table["split"], table["previous_split"]) if published and not run.recipe.resplit else None
    same = not published or (run.parent is not None and run.parent.preparation == run.preparation)
    return rows.conform(rows.put(table, previous_split=remembered, published=published, same_preparation=same), KNOWN)


def by_key(table: pa.Table) -> hashing.Hashes:
    return hashing.of_text(table["key"])


def _stamped(table: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(table["key"], table["stamp"], "\0")


def _equal(left: pa.ChunkedArray, right: pa.ChunkedArray) -> NDArray[np.bool_]:
    return rows.mask(pc.equal(left, right))


def _take_prepared(table: pa.Table, mask: NDArray[np.bool_], found: pa.Table) -> pa.Table:
    return rows.put_where(table, mask, **{name: found[name] for name in rows.PREPARED.names})


def _recognise(table: pa.Table, run: Run) -> pa.Table:
    """Settles the rows whose content is what the previous version has under their key."""
    same = _equal(table["seen_hash"], table["known_hash"]) & rows.in_play(table)
    table = rows.put_where(table, same, deferred=False, reason=None)
    prepared = rows.mask(table["content_hash"].is_valid())
    return rows.put_where(table, same & prepared & (not run.recipe.no_reuse), pending=False)


def match_keys(references: pa.Table | None, known: pa.Table | None, run: Run) -> pa.Table | None:
    if references is None:
        return None
    table, known = rows.conform(references, RECALLED), KNOWN.empty_table() if known is None else known
    old = look_up(table["key"], rows.only(known, known["published"]), "key")
    stamps = pa.table({"stamped": _stamped(known), "hash": known["content_hash"]}).drop_null()
    seen = pc.coalesce(table["content_hash"], look_up(_stamped(table), stamps, "stamped")["hash"])
    table = rows.put(table, previous_split=old["previous_split"], known_hash=old["content_hash"], seen_hash=seen)
    table = _take_prepared(table, rows.mask(table["pending"]) & rows.mask(old["same_preparation"]), old)
    return _recognise(table, run)


def _unsettled(table: pa.Table) -> NDArray[np.bool_]:
    return rows.in_play(table) & (rows.mask(table["pending"]) | ~_equal(table["seen_hash"], table["known_hash"]))


def settled(table: pa.Table) -> pa.Table:
    return rows.only(table, ~_unsettled(table))


def unsettled(table: pa.Table) -> pa.Table:
    return rechunk(table.filter(_unsettled(table)))


def hash_chunk(table: pa.Table, source: Source | None, run: Run) -> pa.Table:
    # A young file is read only to see whether it is what the previous version has.
    wanted = table["seen_hash"].is_null()
    wanted = rows.array(wanted) & ~(rows.mask(table["deferred"]) & rows.mask(table["known_hash"].is_null()))
    if source is None or not wanted.any():
        return table
    hashes: list[bytes | None] = []
    unread = {}
    with run.guard():
        hashed, contents = reading.read(table.filter(wanted), source)
        for i, content in enumerate(contents):
            hashes.append(None if isinstance(content, Unread) else reading.digest(content))
            if isinstance(content, Unread):
                unread[i] = content
    hashed = _recognise(reading.mark_unread(rows.put(hashed, seen_hash=hashes), unread), run)
    return pa.concat_tables([table.filter(~wanted), hashed])


def ask(table: pa.Table) -> pa.Table:
    wanted = pc.unique(table["seen_hash"].filter(_unsettled(table)).drop_null())
    return rows.put(pa.table({"content_hash": wanted}), asker=table["part"][0].as_py())


def by_content(table: pa.Table) -> hashing.Hashes:
    return hashing.of_digests(table["content_hash"])


def _best(known: pa.Table) -> tuple[pa.Table, pa.Table]:
    """For each content, the row that decides its split, and the row with the best payload."""
    splits = known.filter(known["previous_split"].is_valid()).sort_by("key")
    payloads = known.filter(known["same_preparation"]).sort_by([("store", "descending")])  # versions, runs, none
    return firsts(splits, "content_hash"), firsts(payloads, "content_hash")


def distinct_contents(known: pa.Table) -> pa.Table:
    """At most two rows a content, however often it occurs."""
    if pc.count_distinct(known["content_hash"]).as_py() == len(known):
        return known
    return pa.concat_tables(_best(known))


def answer(questions: pa.Table | None, known: pa.Table | None) -> pa.Table | None:
    if questions is None or known is None:
        return None
    wanted = questions["content_hash"]
    splits, payloads = _best(known.filter(pc.is_in(known["content_hash"], wanted)))
    found = look_up(wanted, payloads, "content_hash")
    split = look_up(wanted, splits, "content_hash")["previous_split"]
    return rows.put(found, seen_hash=wanted, previous_split=split, asker=questions["asker"])


def match_contents(table: pa.Table, answers: pa.Table | None, run: Run) -> pa.Table:
    if answers is not None:
        found = look_up(table["seen_hash"], answers, "seen_hash")
        free = rows.in_play(table) & ~rows.mask(table["deferred"])
        # A picture's split goes with it to a new key, and comes before the split of what had that key.
        moved = free & ~_equal(table["seen_hash"], table["known_hash"])
        table = rows.put_where(
            table, moved, previous_split=pc.coalesce(found["previous_split"], table["previous_split"])
        )
        if not run.recipe.no_reuse:
            reused = free & rows.mask(table["pending"]) & rows.mask(found["content_hash"].is_valid())
            table = rows.put_where(_take_prepared(table, reused, found), reused, pending=False)
    return table.select(RECALLED.names)
