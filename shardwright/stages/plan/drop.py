"""--drop and --reviewed: leaving out what validation would find, and noting what a person has accepted."""

import pyarrow as pa
import pyarrow.compute as pc

from shardwright.format import reasons, rows
from shardwright.planning import classes
from shardwright.planning.grouping import look_up
from shardwright.validation.reviewed import Reviewed
from shardwright.validation.statistics import copies, findings, quality
from shardwright.validation.statistics.examined import examine

MARKED = ("key", "fate", "reason")  # the columns that `note_reviewed` and `mark` work on
_DROPPED = pa.schema([("key", pa.string()), ("reason", pa.string())])


def note_reviewed(table: pa.Table, reviewed: Reviewed) -> pa.Table:
    """The reason shows the review in the index. It also makes a new version of a longer list, with fewer findings."""
    noted = pc.coalesce(pc.binary_join_element_wise(table["reason"], "reviewed", "; "), "reviewed")
    noticed = rows.in_play(table) | rows.mask(pc.equal(table["fate"], "rejected"))
    return rows.put_where(table, noticed & reviewed.among(table["key"]), reason=noted)


def distributions(table: pa.Table) -> pa.Table:
    return quality.distributions(pa.table(quality.measures(table)))


def examine_rows(
    table: pa.Table, reviewed: Reviewed, bounds: quality.Bounds | None, counted: classes.Classes | None
) -> pa.Table:
    """With `bounds`, poor images are taken out of the comparison, so that none of them is the copy that is kept.

    `counted` gives the rows their splits under --split-by class, without which no leak could be seen.
    """
    examined = examine(classes.label(table, counted) if counted else table, reviewed.among(table["key"]))
    examined = rows.put(examined, dropped=pa.nulls(len(examined), pa.string()))
    if bounds is not None:
        for name, poor in reversed(list(quality.poor(examined, bounds))):  # so that an image keeps its first reason
            examined = rows.put_where(examined, poor, dropped=f"quality: {quality.WORDS[name]}")
    return copies.with_members(rows.put_where(examined, examined["dropped"].is_valid(), written=False, compared=False))


def choose(table: pa.Table, found: pa.Table | None, kinds: tuple[str, ...]) -> pa.Table:
    """The keys that one partition drops, with their reasons. Where a key has several, the first counts."""
    tables = [rows.make(_DROPPED, key=table["key"], reason=table["dropped"]).drop_null()]
    for topic, some in copies.of_rows(table, found):
        if copies.TOPICS[topic] in kinds:
            found_here = rows.make(_DROPPED, key=some["key"], reason=findings.reasons(topic, some))
            tables.append(found_here.filter(some["spare"]))
    return rows.put(pa.concat_tables(tables), origin=table["partition"][0].as_py())


def mark(table: pa.Table, dropped: pa.Table | None, kinds: tuple[str, ...]) -> pa.Table:
    if "label_conflict" in kinds:  # --dedupe has dropped these already, and would go on warning of them
        in_conflict = pc.equal(reasons.causes(table["reason"]), reasons.LABEL_CONFLICT)
        reason = pc.binary_join_element_wise("label_conflict", reasons.details(table["reason"]), ": ")
        table = rows.put_where(table, in_conflict, fate="excluded", reason=reason)
    if dropped is None:
        return table
    reason = look_up(table["key"], dropped, "key")["reason"]
    return rows.put_where(table, reason.is_valid(), fate="excluded", reason=reason)
