"""One partition's share of the statistics, the samples and the examples."""

import heapq
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import hashing, rows
from shardwright.format.manifest import Manifest
from shardwright.format.splits import TRAIN
from shardwright.validation.distribution import Floats, binned
from shardwright.validation.summary import EXAMPLES, Summary, pictures, reduce

MEASURES = ("brightness", "contrast", "sharpness", "source_height", "source_width", "aspect_ratio", "source_bytes")
# For each way of being poor, a measure on which the poor pictures are the low ones.
FAULTS = ("dark", "washed_out", "tiny", "tall", "wide")
MAX_CHANNELS = 16  # with statistics of their own
REJECTS = 200  # listed in the report
SAMPLED_CLASSES = 100
_CLASS_SAMPLE = 1200  # pictures, over all sampled classes
_SPLIT_SAMPLE = 150
_FULL_SCALE = {"uint8": 255, "uint16": 65535}


def full_scale(dtype: str) -> int:
    """What pixel values are divided by, as for the manifest's mean."""
    return _FULL_SCALE.get(dtype, 1)


def channel_count(manifest: Manifest) -> int:
    return min(manifest.shape[2] or 3, MAX_CHANNELS)


def by_rank(table: pa.Table, seed: int) -> pa.Table:
    """The rows in a seeded order, which decides every sample, with their place in it as `lot`."""
    rank = hashing.keyed(hashing.of_text(table["key"]), seed, "validation")
    table = table.drop_columns(["stamp", "file", "features", "content_hash"])  # long, and of no use here
    return rows.put(table, lot=rank).take(np.argsort(rank))


def is_written(table: pa.Table) -> NDArray[np.bool_]:
    return np.asarray(rows.array(table["copies"], 0) > 0)


def by_channel(table: pa.Table, name: str, channels: int) -> Floats:
    """Rows × channels: a sum over the pixels, as their mean. A gray picture among coloured ones repeats its channel."""
    lists = table[name].combine_chunks()
    offsets = rows.array(lists.offsets)
    at = offsets[:-1, None] + np.minimum(np.arange(channels), np.diff(offsets)[:, None] - 1)
    return np.asarray(_finite(rows.array(lists.values)[at]) / _pixels(table)[:, None])


def _finite(values: NDArray[Any]) -> Floats:
    return np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0).clip(-1e100, 1e100)


def _pixels(table: pa.Table) -> Floats:
    return np.asarray(rows.array(table["height"]).astype(np.float64) * rows.array(table["width"]))


def _sampled_classes(sizes: list[int], seed: int) -> list[int]:
    """A seeded choice, in which a class of one picture comes last: it can tell nothing about its label."""
    order = hashing.keyed(np.arange(len(sizes), dtype=np.uint64), seed, "classes").tolist()
    present = (label for label, size in enumerate(sizes) if size)
    return sorted(heapq.nsmallest(SAMPLED_CLASSES, present, key=lambda label: (sizes[label] < 2, order[label])))


@dataclass(frozen=True)
class Scope:
    """What each partition needs to know about the whole."""

    seed: int
    scale: int
    channels: int
    classes: list[int]  # the sampled ones

    @classmethod
    def of(cls, manifest: Manifest, seed: int) -> Self:
        sizes = [sum(counts) for counts in zip(*(s.class_counts for s in manifest.splits.values()), strict=True)]
        return cls(seed, full_scale(manifest.dtype), channel_count(manifest), _sampled_classes(sizes, seed))


def survey(table: pa.Table, scope: Scope) -> Summary:
    """From a partition in the order of `by_rank`."""
    summary = Summary()
    written = rows.only(table, is_written(table))
    summary.tables["tallies"] = _tallies(table, written)
    rejected = np.flatnonzero(rows.array(pc.equal(table["fate"], "rejected"), False))
    first = rejected[rows.array(pc.sort_indices(table["key"].take(rejected)))[:REJECTS]]
    summary.pick("rejected", REJECTS, (((p.key,), [p]) for p in pictures(table, first)))
    conflicts = np.flatnonzero(rows.array(pc.starts_with(table["reason"], "label conflict"), False))
    summary.counts["dropped_conflict"] = len(conflicts)
    _pick(summary, "dropped_conflict", EXAMPLES, table, conflicts)
    if len(written):
        _measure(summary, written, scope)
        _sample(summary, written, scope)
    return summary


def _pick(
    summary: Summary, topic: Any, limit: int, table: pa.Table, at: Any, first: NDArray[Any] | None = None
) -> None:
    """The rows among `at` that are lowest by `first`, and then by rank."""
    at = at[:limit] if first is None else at[np.argsort(first[at], kind="stable")[:limit]]
    ranks = table["lot"].take(at).to_pylist()
    leads = [0] * len(at) if first is None else first[at].tolist()
    ranked = zip(leads, ranks, pictures(table, at), strict=True)
    summary.pick(topic, limit, (((lead, rank), [picture]) for lead, rank, picture in ranked))


def _tallies(table: pa.Table, written: pa.Table) -> pa.Table:
    """Counts by what is counted, its value, split and class name."""
    found = rows.only(table, pc.not_equal(table["fate"], "skipped"))
    left_out = table.filter(~is_written(table))
    cause = pc.replace_substring_regex(left_out["reason"].fill_null(""), r"(?s):.*", "")
    counted = [
        ("found", found, found["given_split"].fill_null(TRAIN)),
        ("left_out", left_out, pc.binary_join_element_wise(left_out["fate"], cause, ": ")),
        ("formats", written, written["source_format"]),
        ("modes", written, written["source_mode"]),
    ]
    return pa.concat_tables(
        rows.put(
            reduce([rows.put(some.select(["split", "class_name"]), value=values, count=np.ones(len(some)))]), what=what
        )
        for what, some, values in counted
    )


def _measure(summary: Summary, table: pa.Table, scope: Scope) -> None:
    means = by_channel(table, "sum", scope.channels) / scope.scale
    squares = by_channel(table, "sum_squares", scope.channels) / scope.scale**2
    brightness = means.mean(axis=1)
    contrast = np.sqrt(np.maximum(squares - means**2, 0).mean(axis=1))
    height, width = (
        rows.array(pc.coalesce(table[f"source_{side}"], table[side])).astype(np.float64) for side in ("height", "width")
    )
    sharpness, size = (_finite(rows.array(table[name], 0)) for name in ("sharpness", "size"))
    columns = (brightness, contrast, sharpness / scope.scale, height, width, width / height, size)
    measures = dict(zip(MEASURES, columns, strict=True))

    pixels = _pixels(table)
    sums = {"count": np.ones(len(table)), "pixels": pixels, **measures}
    for channel in range(scope.channels):
        sums[f"sum_{channel}"], sums[f"squares_{channel}"] = means[:, channel] * pixels, squares[:, channel] * pixels
    summary.tables["classes"] = reduce([rows.put(table.select(["split", "label"]), **sums)])

    spread = {**measures, "payload_bytes": _finite(rows.array(table["payload_size"]))}
    spread |= {f"channel_{channel}": means[:, channel] for channel in range(scope.channels)}
    bins = [binned(name, table["split"], values) for name, values in spread.items()]

    # One such value leaves an image without sums, which stand as zeros above and say nothing about its quality.
    totals = table["sum_squares"].combine_chunks()
    finite = np.ones(len(table), bool)
    finite[rows.array(pc.list_parent_indices(totals))[~np.isfinite(rows.array(totals.flatten()))]] = False
    summary.counts["not_finite"] = int((~finite).sum())
    _pick(summary, "not_finite", EXAMPLES, table, np.flatnonzero(~finite))
    # Under half a level of 8 bits is what JPEG leaves of a flat colour. Other dtypes have no known range.
    blank = (contrast <= np.maximum(np.abs(brightness) * 1e-4, 0.002 * (scope.scale == 255))) & (pixels > 1)
    blank &= finite
    summary.counts["blank"] = int(blank.sum())
    _pick(summary, "blank", EXAMPLES, table, np.flatnonzero(blank))
    # Contrast counts against brightness, or every dark picture would be washed out too.
    relative = contrast / np.maximum(np.maximum(np.abs(brightness), contrast), 1e-200)
    judged = np.flatnonzero(finite & ~blank)
    splits = table["split"].take(judged)
    faults = (brightness, relative, np.sqrt(height * width), width / height, height / width)
    for name, values in zip(FAULTS, faults, strict=True):
        bins.append(binned(name, splits, values[judged]))
        _pick(summary, name, EXAMPLES, table, judged, values)

    shapes = (width / height) / (rows.array(table["width"]) / rows.array(table["height"]))
    lost = 1 - np.minimum(shapes, 1 / shapes)
    bins.append(binned("cropped", table["split"], lost))
    _pick(summary, "cropped", EXAMPLES, table, np.arange(len(table)), -lost)
    summary.tables["bins"] = pa.concat_tables(bins)


def _sample(summary: Summary, table: pa.Table, scope: Scope) -> None:
    for split in table["split"].unique().to_pylist():
        members = np.flatnonzero(rows.array(pc.equal(table["split"], split)))
        _pick(summary, ("split", split), _SPLIT_SAMPLE, table, members)
    labels, held_out = rows.array(table["label"]), rows.array(pc.not_equal(table["split"], TRAIN))
    for label in scope.classes:
        members = np.flatnonzero(labels == label)
        _pick(summary, ("class", label), _CLASS_SAMPLE // len(scope.classes), table, members, held_out)
