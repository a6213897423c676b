"""The checks against the previous version. What a changed recipe explains is no anomaly; a smaller source always is."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from shardwright.format.manifest import Feature, Manifest
from shardwright.options.base import Options
from shardwright.options.image import ImageOptions
from shardwright.options.plan import BalanceOptions, SelectOptions, SplitOptions
from shardwright.options.source import SourceOptions
from shardwright.validation.checks.ungraded import UngradedAnomaly
from shardwright.validation.options import ValidationOptions, same_options
from shardwright.validation.statistics.describe import Statistics
from shardwright.validation.wording import counted, listed, percent, quoted

_KOLMOGOROV = 2.2  # two samples of one distribution exceed this bound once in 8,000 times
_MOST_RENAMES = 100
_SHRINK_ADVICE = (
    " Check that the source is complete. If this is meant, use --accept shrink, which rebuild keeps until you unset it."
)


@dataclass(frozen=True)
class Change:
    old: Manifest
    new: Manifest
    before: Statistics  # empty if the previous version's file is lost; then only the manifests are compared
    after: Statistics
    options: ValidationOptions

    def same(self, *groups: type[Options]) -> bool:
        return all(same_options(group, self.old, self.new) for group in groups)

    @property
    def same_selection(self) -> bool:
        """Whether both recipes choose the same inputs. More exclusions under --exclude-from mean that its list grew."""
        old, new = (manifest.fates.get("excluded", 0) for manifest in (self.old, self.new))
        return self.same(SourceOptions, SelectOptions) and not (self.options.exclude_from is not None and new > old)


def shrink(change: Change) -> Iterator[UngradedAnomaly]:
    """A smaller source explains smaller splits, so those are reported only when the source did not shrink."""
    yield from list(_source_shrink(change)) or _split_shrink(change)


def _fell(change: Change, what: str, old: int, new: int) -> Iterator[UngradedAnomaly]:
    if old and (old - new) / old > change.options.max_shrink:
        message = f"{what} fell from {old:,} to {new:,} since the previous version, by {percent(1 - new / old)}."
        yield UngradedAnomaly("shrink", message + _SHRINK_ADVICE, old - new, blocks=True)


def _source_shrink(change: Change) -> Iterator[UngradedAnomaly]:
    old, new = (sum(m.fates.values()) - m.fates.get("skipped", 0) for m in (change.old, change.new))
    if whole := list(_fell(change, "The number of images found", old, new)):
        yield from whole
    elif change.same(SourceOptions):
        for split, count in change.before.get("found", {}).items():
            what = f"The number of images found in the source's {split} split"
            yield from _fell(change, what, count, change.after["found"].get(split, 0))


def _split_shrink(change: Change) -> Iterator[UngradedAnomaly]:
    if not change.same_selection:
        return
    if change.same(SplitOptions, BalanceOptions) and not change.options.resplit:
        for name, split in change.old.splits.items():
            now = change.new.splits.get(name)
            yield from _fell(change, f"The {name} split's record count", split.count, now.count if now else 0)
    else:
        usable = ("written", "balanced_out", "deferred")
        old, new = (sum(manifest.fates.get(fate, 0) for fate in usable) for manifest in (change.old, change.new))
        yield from _fell(change, "The number of usable images", old, new)


def classes_gone(change: Change) -> Iterator[UngradedAnomaly]:
    old, new = (_totals(m.classes, {n: s.class_counts for n, s in m.splits.items()}) for m in (change.old, change.new))
    maps = [manifest.recipe.get("class_map") or {} for manifest in (change.old, change.new)]
    renamed = {*maps[1], *(name for pair in maps[0].items() if pair not in maps[1].items() for name in pair)}
    gone = [name for name in old if name not in new and name not in renamed]
    if gone and not change.same_selection:
        # The new recipe may have renamed or left out classes, so report only those that the source itself has lost.
        found = (s.get("classes", {}).get("found", {}).values() for s in (change.before, change.after))
        was, now = (set().union(*by_split) for by_split in found)
        gone = [name for name in gone if name in was - now] if change.same(SourceOptions) else []
    if gone and change.new.splits:
        message = f"{counted(len(gone), 'class has', 'classes have')} no images any more: {listed(gone)}."
        advice = _SHRINK_ADVICE
        if pairs := _likely_renames(change, gone, old, new):
            mapping = ",".join(f"{was}={now}" for was, now in (maps[1] | pairs).items())
            advice = f" After a rename, add --class-map {shlex.quote(mapping)}, which keeps the label ids.{advice}"
        yield UngradedAnomaly("shrink", message + advice, len(gone), blocks=True)


def _likely_renames(change: Change, gone: list[str], old: Counter[str], new: Counter[str]) -> dict[str, str]:
    """Pairs each lost class with a new one of about its size. Among several, the mean colour and contrast decide."""

    def looks(statistics: Statistics, name: str) -> np.ndarray:
        classes = statistics.get("classes", {})
        if name not in classes.get("names", ()) or "channel_mean" not in classes:
            return np.zeros(2)
        label = classes["names"].index(name)
        return np.array([np.mean(classes[what][label] or 0) for what in ("channel_mean", "channel_std")])

    before = {name: looks(change.before, name) for name in gone[:_MOST_RENAMES]}
    after = {name: looks(change.after, name) for name in [name for name in new if name not in old][:_MOST_RENAMES]}
    candidates = sorted(
        (abs(math.log(new[now] / old[was])) + float(np.abs(before[was] - after[now]).sum()), was, now)
        for was in before
        for now in after
        if 2 / 3 <= new[now] / old[was] <= 3 / 2
    )
    pairs: dict[str, str] = {}
    for _, was, now in candidates:
        if was not in pairs and now not in pairs.values():
            pairs[was] = now
    return dict(sorted(pairs.items()))


def schema(change: Change) -> Iterator[UngradedAnomaly]:
    old, new = change.old, change.new
    if not new.splits or not change.same(SourceOptions, ImageOptions):
        return
    pairs = {"dtype": (old.dtype, new.dtype), "encoding": (old.encoding, new.encoding)}
    changed = [f"the {name} from {was} to {now}" for name, (was, now) in pairs.items() if was != now]
    # A side that varied before (None) may now have any length, since readers of the dataset already cope with that.
    if any(was not in (None, now) for was, now in zip(old.shape, new.shape, strict=True)):
        was, now = ("×".join(str(side or "any") for side in shape) for shape in (old.shape, new.shape))
        changed.insert(0, f"the shape from {was} to {now}")
    for name, feature in old.annotations.items():
        was_now = feature, new.annotations.get(name, feature)
        if not _reads_as(*was_now):
            changed.append("the array {!r} from {} to {}".format(name, *(f"{f.dtype} {f.shape}" for f in was_now)))
    if changed:
        message = (
            f"Under the same recipe the source has changed {' and '.join(changed)}, which may break whatever reads "
            "the dataset. Fix these with --size, --color or --encoding. If this is meant, use --accept schema."
        )
        yield UngradedAnomaly("schema", message, len(changed), blocks=True)


def _reads_as(old: Feature, new: Feature) -> bool:
    before, after = old.shape or (), new.shape or ()
    fixed = all(was in (None, now) for was, now in zip(before, after, strict=False))
    return old.dtype == new.dtype and len(before) == len(after) and fixed


def class_drift(change: Change) -> Iterator[UngradedAnomaly]:
    if "classes" not in change.before or not change.same_selection:
        return
    old, new = (_totals(s["classes"]["names"], s["classes"]["before"]) for s in (change.before, change.after))
    if not old or not new:
        return
    names = list(old | new)
    counts = np.array([[old[name] for name in names], [new[name] for name in names]])
    was, now = counts / counts.sum(axis=1, keepdims=True)
    moved = np.abs(now - was).sum() / 2
    # How far two random samples of one mix can lie apart: their mean distance, plus over three standard deviations.
    noise = math.sqrt(1 / old.total() + 1 / new.total()) * (0.4 * np.sqrt(counts.sum(0) / counts.sum()).sum() + 1.2)
    if moved > max(change.options.max_drift, noise):
        most = int(np.abs(now - was).argmax())
        message = (
            f"The class mix has moved by {percent(moved)} since the previous version. Most of all, "
            f"{quoted(names[most])} went from {percent(was[most])} to {percent(now[most])} of the images."
        )
        yield UngradedAnomaly("drift", message)


def pixel_drift(change: Change) -> Iterator[UngradedAnomaly]:
    if not change.same_selection or not change.same(ImageOptions, BalanceOptions):
        return
    old, new = (statistics.get("baseline", {}) for statistics in (change.before, change.after))
    moves = {name: _moved(old[name], new[name]) for name in new if name in old}
    if moves and moves[most := max(moves, key=moves.__getitem__)] > change.options.max_drift:
        message = (
            f"The pixel distribution has moved since the previous version. Most of all, the mean "
            f"{most.replace('channel_', 'of channel ')} went from {old[most]['mean']:.3g} to "
            f"{new[most]['mean']:.3g}, with at least {percent(moves[most])} of the images shifted."
        )
        yield UngradedAnomaly("drift", message)


def _totals(names: list[str], by_split: Mapping[str, list[int]]) -> Counter[str]:
    """The count of each class over all splits, without the empty classes."""
    sums = map(sum, zip(*by_split.values(), strict=True))
    return Counter({name: total for name, total in zip(names, sums, strict=False) if total})


def _moved(old: Statistics, new: Statistics) -> float:
    """The Kolmogorov–Smirnov distance, or 0 where sampling could explain it. Moving by one bin does not count."""
    bins = np.union1d(old["bins"], new["bins"])

    def up_to(values: Statistics, limits: np.ndarray) -> np.ndarray:
        running = np.r_[0, np.cumsum(values["counts"])]
        return np.asarray(running[np.searchsorted(values["bins"], limits, "right")] / running[-1])

    distance = max((up_to(a, bins) - up_to(b, bins + 1)).max() for a, b in ((old, new), (new, old)))
    return float(distance) if distance > _KOLMOGOROV * math.sqrt(1 / sum(old["counts"]) + 1 / sum(new["counts"])) else 0
