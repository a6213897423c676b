"""--sample: the same share of each class in each of the source's splits, chosen by a hash of the key.

Those with the lowest hashes are kept. Hashes are uniform, so a stratum's size tells closely where its cut-off lies, and
only the hashes around that place, about 10 √n of n, have to meet on one worker.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwright.errors import ShardwrightError
from shardwright.format import hashing, lists, rows
from shardwright.format.hashing import Hashes
from shardwright.format.splits import TRAIN
from shardwright.planning.grouping import look_up, total_by

REASON = "not in the --sample"
COLUMNS = ("key", "class_names", "given_split", "fate")  # that sampling reads

_MARGIN = 5  # times √n. By Hoeffding's inequality, a cut-off lies further from its place with a chance below e^-49
_LOWEST, _HIGHEST = np.uint64(0), np.uint64(2**64 - 1)


class Tickets(NamedTuple):
    """Pairs of a stratum and a hash: one for each input, or each stratum's highest hash that is kept."""

    strata: Hashes
    hashes: Hashes


def _strata(table: pa.Table) -> Hashes:
    splits, classes = table["given_split"].fill_null(TRAIN), lists.first(table["class_names"])
    return hashing.mix(hashing.of_text(splits)) ^ hashing.of_text(classes)


def tickets(table: pa.Table, seed: int) -> Tickets:
    table = rows.only(table.select(COLUMNS), rows.in_play(table))
    return Tickets(_strata(table), hashing.keyed(hashing.of_text(table["key"]), seed, "sample"))


def count(table: pa.Table) -> pa.Table:
    """The `size` of each `stratum`."""
    table = rows.only(table.select(COLUMNS), rows.in_play(table))
    strata, sizes = np.unique(_strata(table), return_counts=True)
    return pa.table({"stratum": strata, "size": sizes})


def merge_counts(counts: Iterable[pa.Table]) -> pa.Table:
    nothing = pa.schema([("stratum", pa.uint64()), ("size", pa.int64())]).empty_table()
    return total_by(pa.concat_tables([nothing, *counts]), ["stratum"], size="sum").select(nothing.column_names)


def _kept(sizes: NDArray[np.int64], share: float) -> NDArray[np.int64]:
    """At least one input of each stratum is kept, and a larger share keeps all that a smaller one does."""
    return np.maximum(1, np.floor(sizes * share + 0.5).astype(np.int64))


def contenders(table: pa.Table, counts: pa.Table, share: float, seed: int) -> pa.Table:
    """Each `hash` that may be its stratum's cut-off. Those below and those above are one row each, with a `weight`."""
    strata, hashes = tickets(table, seed)
    sizes = rows.array(look_up(pa.chunked_array([strata]), counts, "stratum")["size"])
    off = (hashes / 2.0**64 * sizes - _kept(sizes, share)) / np.sqrt(sizes)
    hashes = np.where(off < -_MARGIN, _LOWEST, np.where(off > _MARGIN, _HIGHEST, hashes))
    return total_by(
        rows.put(pa.table({"stratum": strata, "hash": hashes}), weight=1), ["stratum", "hash"], weight="sum"
    )


def decide(contending: pa.Table, share: float) -> Tickets:
    """The cut-offs, from all that `contenders` gave for some strata."""
    strata, hashes, weights = (rows.array(contending[name]) for name in ("stratum", "hash", "weight"))
    found = _cut_offs(strata, hashes, weights, share)
    if np.isin(found.hashes, [_LOWEST, _HIGHEST]).any():
        raise ShardwrightError(
            "--sample: the keys do not hash evenly. Does the source repeat them? Try another --seed."
        )
    return found


def cut_offs(parts: Iterable[Tickets], share: float) -> Tickets:
    """From the tickets of all inputs."""
    nothing = np.zeros(0, np.uint64)
    strata, hashes = map(np.concatenate, zip(Tickets(nothing, nothing), *parts, strict=True))
    return _cut_offs(strata, hashes, np.ones(len(strata), np.int64), share)


def _cut_offs(strata: Hashes, hashes: Hashes, weights: NDArray[np.int64], share: float) -> Tickets:
    order = np.lexsort((hashes, strata))
    distinct, starts = np.unique(strata[order], return_index=True)
    before = np.r_[0, np.cumsum(weights[order])]
    last = before[starts] + _kept(np.diff(before[starts], append=before[-1]), share)
    return Tickets(distinct, hashes[order][np.searchsorted(before, last) - 1])


def thin(table: pa.Table, highest: Tickets, seed: int) -> pa.Table:
    playing, dropped = rows.in_play(table), np.zeros(len(table), bool)
    strata, hashes = tickets(table, seed)
    dropped[playing] = hashes > highest.hashes[np.searchsorted(highest.strata, strata)]
    return rows.put_where(table, dropped, fate="excluded", reason=REASON, split=None, pending=False, deferred=False)


def stratum(contenders: pa.Table) -> hashing.Hashes:
    return rows.array(contenders["stratum"])
