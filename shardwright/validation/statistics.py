"""statistics.json: the merged summary, by split and by class. The report and the protos are drawn from it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.format import rows
from shardwright.planning.draft import Draft
from shardwright.validation import sample
from shardwright.validation.distribution import Distribution, Floats, distributions, rounded
from shardwright.validation.summary import Summary, reduce
from shardwright.validation.survey import MEASURES, channel_count, full_scale

STATISTICS = "statistics.json"

Statistics = dict[str, Any]

_PIXEL_BARS = 32


def describe(summary: Summary, draft: Draft, spread: Mapping[str, Distribution]) -> Statistics:
    """All that the rows tell. `spread` is the distributions of all splits together."""
    manifest = draft.manifest
    tallies, sums = summary.tables["tallies"], summary.tables.get("classes", pa.table({}))
    channels = channel_count(manifest)
    edges = {name: spread[name].edges() for name in (*MEASURES, "payload_bytes") if name in spread}

    def section(split: str | None) -> Statistics:
        within = [counts for name, counts in manifest.splits.items() if split in (name, None)]
        counted, summed = (t if split is None else t.filter(pc.equal(t["split"], split)) for t in (tallies, sums))
        measures = spread if split is None else distributions(summary.tables["bins"], split)
        mean, std = _channels(reduce([rows.put(summed, split="", label=0)]), channels)
        return {
            "pictures": measures["brightness"].count,
            "records": sum(counts.count for counts in within),
            "unlabelled": sum(counts.count - sum(counts.class_counts) for counts in within),
            "formats": _totals(counted, "formats"),
            "modes": _totals(counted, "modes"),
            "channel_mean": rounded(mean[0]),
            "channel_std": rounded(std[0]),
            "measures": {name: measures[name].describe(bars) for name, bars in edges.items()},
        }

    statistics: Statistics = {
        "found": _totals(tallies, "found"),
        "left_out": _totals(tallies, "left_out"),
        "splits": {name: section(name) for name in manifest.splits},
        "classes": {
            "names": manifest.classes,
            "before": draft.pictures,
            "records": {name: split.class_counts for name, split in manifest.splits.items()},
            **{what: _by_class(tallies, what) for what in ("found", "left_out", "formats", "modes")},
        },
    }
    if len(sums):
        statistics["all"] = section(None)
        statistics["classes"] |= _class_means(sums, len(manifest.classes), channels)
    return statistics


def _totals(tallies: pa.Table, what: str) -> dict[str, int]:
    table = reduce([tallies.filter(pc.equal(tallies["what"], what)).select(["value", "count"])])
    counts = {value or "unknown": int(count) for value, count in zip(*table.to_pydict().values(), strict=True)}
    return dict(Counter(dict(sorted(counts.items()))).most_common())


def _by_class(tallies: pa.Table, what: str) -> dict[str, dict[str, int]]:
    """Counts by value and by the source's name for the class."""
    table = tallies.filter(pc.and_(pc.equal(tallies["what"], what), tallies["class_name"].is_valid()))
    table = reduce([table.select(["value", "class_name", "count"])])
    table = table.sort_by([("value", "ascending"), ("class_name", "ascending")])
    found: dict[str, dict[str, int]] = {}
    for value, name, count in zip(*table.to_pydict().values(), strict=True):
        found.setdefault(value or "unknown", {})[name] = int(count)
    return found


def _channels(sums: pa.Table, channels: int) -> tuple[Floats, Floats]:
    """The mean and the standard deviation over all pixels: rows × channels."""
    mean, squares = (
        np.stack([rows.array(sums[f"{name}_{c}"]) for c in range(channels)], 1) / rows.array(sums["pixels"])[:, None]
        for name in ("sum", "squares")
    )
    variance = squares - mean**2
    return mean, np.sqrt(np.where(variance > 1e-12 * squares, variance, 0))


def _class_means(sums: pa.Table, classes: int, channels: int) -> Statistics:
    """Lists by label, with null for a class that has no picture."""
    sums = reduce([rows.put(sums.filter(pc.greater_equal(sums["label"], 0)), split="")])
    labels, counts = sums["label"].to_pylist(), rows.array(sums["count"])

    def by_label(values: Floats) -> list[Any]:
        return list(map(dict(zip(labels, rounded(values), strict=True)).get, range(classes)))

    mean, std = _channels(sums, channels)
    return {
        "channel_mean": by_label(mean),
        "channel_std": by_label(std),
        "means": {name: by_label(rows.array(sums[name]) / counts) for name in MEASURES},
    }


def pixel_histograms(groups: Sequence[Mapping[str, list[sample.Pixels]]], dtype: str) -> list[Statistics]:
    """For each named list of grids, the share of each channel's values between edges that they all share."""
    grids = [grid for group in groups for grids in group.values() for grid in grids]
    if not grids:
        return [{} for _ in groups]
    low, high = 0.0, 256.0
    if dtype != "uint8":
        values = sample.stacked(grids)
        low, high = values.min(), max(values.max(), np.nextafter(values.min(), np.inf), values.min() + 1e-30)
    edges = rounded(np.linspace(low, high, _PIXEL_BARS + 1) / full_scale(dtype))

    def histogram(some: list[sample.Pixels]) -> Statistics:
        values = sample.stacked(some)
        bars = np.minimum((values - low) * (_PIXEL_BARS / (high - low)), _PIXEL_BARS - 1).astype(np.intp)
        counts = np.array([np.bincount(c, minlength=_PIXEL_BARS) for c in bars.reshape(-1, values.shape[3]).T])
        return {"sampled": len(some), "edges": edges, "shares": (counts / counts[0].sum()).round(5).tolist()}

    return [{name: histogram(some) for name, some in group.items() if some} for group in groups]
