"""The few judged images that a report needs, kept from a stream of all of them."""

import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.audit import images
from shardwright.audit.judge import JUDGED
from shardwright.format import rows
from shardwright.format.splits import TRAIN
from shardwright.planning.grouping import firsts

MAX_LISTED = 100_000  # rows in each CSV file
TYPICAL = 3  # images of each class
_BINS = 2_000  # of distances, from 0 to 2
_OUTLIER_SPREADS = 1.5  # interquartile ranges above the upper quartile of all distances
_OUTLIER_RATIO = 1.5  # and at least this many times the median
_KEPT_FIRST = {"test": 0, "validation": 1, TRAIN: 3}  # any other split is 2


@dataclass(frozen=True)
class Shortlist:
    judged: int
    suspects: int  # for how many another class is likelier
    ranked: pa.Table  # likeliest mistake first
    outliers: pa.Table  # farthest first
    copies: pa.Table  # the one to drop of each pair, with the other as `original`
    typical: pa.Table


def _top(kept: pa.Table, more: pa.Table, column: str) -> pa.Table:
    both = pa.concat_tables([kept, more.filter(more[column].is_valid())])
    return both.sort_by([(column, "descending"), ("key", "ascending")])[:MAX_LISTED]


def _typical(table: pa.Table) -> pa.Table:
    table = table.filter(table["score"].is_valid())
    table = table.sort_by([(name, "ascending") for name in ("label", "score", "distance", "key")])
    return table.filter(images.ranks(rows.array(table["label"])) < TYPICAL)


def _outlier_distance(counts: NDArray[np.int64]) -> float:
    low, median, high = (1 + np.searchsorted(counts.cumsum(), counts.sum() * np.array([0.25, 0.5, 0.75]))) * 2 / _BINS
    return float(max(high + _OUTLIER_SPREADS * (high - low), _OUTLIER_RATIO * median))


def _oriented(row: dict[str, Any]) -> dict[str, Any]:
    """A pair is found from either end. The image that is held out counts as the original."""
    original, copy = sorted((row, row["original"]), key=lambda one: (_KEPT_FIRST.get(one["split"], 2), one["split"]))
    return copy | {"original": original}


def _first_pairs(copies: pa.Table) -> pa.Table:
    """One row for each copy, in the order of their keys."""
    copies = copies.sort_by([("key", "ascending"), (pc.field("original", "key"), "ascending")])
    return firsts(copies, "key")[:MAX_LISTED]


def _composed(key: str) -> str:
    return unicodedata.normalize("NFC", key)


def shortlist(judged: Iterable[pa.Table], reviewed: Collection[str]) -> Shortlist:
    """An image whose key is in `reviewed` is listed nowhere, and nor is a pair that it is in."""
    accepted = set(map(_composed, reviewed))
    ranked = farthest = typical = copies = JUDGED.empty_table()
    distances, count, suspects = np.zeros(_BINS, np.int64), 0, 0
    for table in judged:
        count += len(table)
        distances += np.histogram(rows.array(table["distance"].drop_null()), _BINS, (0, 2))[0]
        typical = _typical(pa.concat_tables([typical, table]))
        if accepted:
            table = table.filter(np.array([_composed(key) not in accepted for key in table["key"].to_pylist()], bool))
        suspects += int(rows.mask(table["suspect"]).sum())
        ranked, farthest = _top(ranked, table, "score"), _top(farthest, table, "distance")
        found = table.filter(table["original"].is_valid()).to_pylist()
        pairs = [_oriented(row) for row in found if _composed(row["original"]["key"]) not in accepted]
        copies = _first_pairs(pa.concat_tables([copies, pa.Table.from_pylist(pairs, JUDGED)]))
    outliers = farthest.filter(rows.array(farthest["distance"]) > _outlier_distance(distances))
    return Shortlist(count, suspects, ranked, outliers, copies, typical)
