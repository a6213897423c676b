"""Distributions on fixed logarithmic bins, so that they merge exactly and need no range in advance."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import rows
from shardwright.validation.statistics.summary import aggregate

Floats = NDArray[np.float64]

_STEPS = 64  # bins for each doubling, which makes a bin 1.1% wide
_OCTAVES = 40  # doublings covered on each side of 1; values beyond share the last bin


def bin_of(values: Any) -> NDArray[np.int32]:
    """Each value's bin number. Larger values get larger numbers, and zero gets 0."""
    octave = np.log2(np.clip(np.abs(values), 2.0**-_OCTAVES, 2.0**_OCTAVES)) + _OCTAVES
    return np.asarray(np.sign(values) * np.floor(octave * _STEPS), np.int32)


def binned(splits: pa.Array | pa.ChunkedArray, measures: Mapping[str, Floats]) -> pa.Table:
    """These measures' rows of a Summary's table `bins`: a row for each split and bin."""
    coded = (splits.combine_chunks() if isinstance(splits, pa.ChunkedArray) else splits).dictionary_encode("encode")
    return pa.concat_tables(_binned(name, coded, values) for name, values in measures.items())


def _binned(measure: str, coded: pa.DictionaryArray, values: Floats) -> pa.Table:
    bins = bin_of(values)
    lowest, width = int(bins.min(initial=0)), int(bins.max(initial=0) - bins.min(initial=0)) + 1
    cell = rows.array(coded.indices).astype(np.int64) * width + (bins - lowest)
    counts = np.bincount(cell)
    lows, highs, used = np.full(len(counts), np.inf), np.full(len(counts), -np.inf), np.flatnonzero(counts)
    np.minimum.at(lows, cell, values)
    np.maximum.at(highs, cell, values)
    sums, squares = (np.bincount(cell, weights) for weights in (values, values**2))
    totals = {"count": counts, "low": lows, "high": highs, "sum": sums, "squares": squares}
    named = {"split": coded.dictionary.take(used // width), "bin": (used % width + lowest).astype(np.int32)}
    table = pa.table(named | {name: column[used].astype(np.float64) for name, column in totals.items()})
    return rows.put(table, measure=measure)


def finite(values: NDArray[Any]) -> Floats:
    """Sets NaN and infinities to zero, and bounds the rest so that squares do not overflow."""
    return np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0).clip(-1e100, 1e100)


def rounded(values: Any) -> Any:
    """A number or nested lists, rounded to six digits, since later digits depend on the order of summation."""
    scale = 10.0 ** np.clip(5 - np.floor(np.log10(np.maximum(np.abs(values), 1e-22))), 0, 22)
    return (np.rint(values * scale) / scale).tolist()


@dataclass(frozen=True)
class Distribution:
    bins: NDArray[np.int32]  # ascending; the other arrays have a value for each
    counts: Floats
    lows: Floats
    highs: Floats
    mean: float
    std: float

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        """From rows of `binned` tables."""
        table = aggregate([table.drop_columns(["split", "measure"])]).sort_by("bin")
        bins, counts, lows, highs, sums, squares = map(rows.array, table.columns)
        mean = sums.sum() / counts.sum()
        std = math.sqrt(max(0, squares.sum() / counts.sum() - mean**2)) if lows[0] < highs[-1] else 0
        return cls(bins, counts, lows, highs, rounded(mean), rounded(std))

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    def quantile(self, share: float) -> float:
        """The middle of the bin that holds the quantile, so it is right to within 1.1%."""
        at = np.searchsorted(np.cumsum(self.counts), share * self.count)
        return float(self.lows[at] + self.highs[at]) / 2

    def histogram(self, edges: Floats) -> list[int]:
        """Counts between the edges, taking each bin's values as evenly spread."""
        widths = np.maximum(self.highs - self.lows, 1e-200)
        below = np.rint(np.clip((edges[1:-1, None] - self.lows) / widths, 0, 1) @ self.counts)
        return [int(count) for count in np.diff([0, *below, self.count])]

    def describe(self, edges: Floats) -> dict[str, Any]:
        return {
            "count": self.count,
            "min": rounded(self.lows[0]),
            "median": rounded(self.quantile(0.5)),
            "max": rounded(self.highs[-1]),
            "mean": self.mean,
            "std": self.std,
            "edges": rounded(edges),
            "counts": self.histogram(edges),
        }

    def edges(self, bars: int = 24) -> Floats:
        return np.linspace(self.lows[0], self.highs[-1], bars + 1 if self.lows[0] < self.highs[-1] else 2)


def by_measure(bins: pa.Table | None, split: str | None = None) -> dict[str, Distribution]:
    """Each measure's distribution, in one split or in all together."""
    if bins is None:
        return {}
    if split is not None:
        bins = bins.filter(pc.equal(bins["split"], split))
    measures = sorted(bins["measure"].unique().to_pylist())
    return {name: Distribution.of(bins.filter(pc.equal(bins["measure"], name))) for name in measures}
