"""--sample: the same share of each class in each of the source's splits, chosen by a hash of the key."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.format import hashing, rows
from shardwright.format.hashing import Hashes
from shardwright.format.splits import TRAIN

REASON = "not in the --sample"


class Draws(NamedTuple):
    """Pairs of a stratum and a hash: one for each input, or each stratum's highest hash that is kept."""

    strata: Hashes
    hashes: Hashes


def _draws(table: pa.Table, seed: int) -> Draws:
    strata = hashing.mix(hashing.of_text(table["given_split"].fill_null(TRAIN))) ^ hashing.of_text(table["class_name"])
    return Draws(strata, hashing.keyed(hashing.of_text(table["key"]), seed, "sample"))


def draw(table: pa.Table, seed: int) -> Draws:
    return _draws(rows.only(table, rows.in_play(table)), seed)


def cut_offs(parts: Iterable[Draws], share: float) -> Draws:
    """At least one input of each stratum is kept, and a larger share keeps all that a smaller one does."""
    nothing = np.zeros(0, np.uint64)
    strata, hashes = map(np.concatenate, zip(Draws(nothing, nothing), *parts, strict=True))
    distinct, sizes = np.unique(strata, return_counts=True)
    kept = np.maximum(1, np.floor(sizes * share + 0.5).astype(np.int64))
    return Draws(distinct, hashes[np.lexsort((hashes, strata))][np.cumsum(sizes) - sizes + kept - 1])


def thin(table: pa.Table, highest: Draws, seed: int) -> pa.Table:
    playing, dropped = rows.in_play(table), np.zeros(len(table), bool)
    strata, hashes = draw(table, seed)
    dropped[playing] = hashes > highest.hashes[np.searchsorted(highest.strata, strata)]
    return rows.put_where(table, dropped, fate="excluded", reason=REASON, split=None, pending=False, deferred=False)
