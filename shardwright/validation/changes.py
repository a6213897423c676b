"""The checks against the previous version. What a changed recipe explains is no anomaly; a smaller source always is."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from shardwright.format.manifest import Manifest
from shardwright.options.base import Options
from shardwright.options.image import ImageOptions
from shardwright.options.plan import BalanceOptions, SelectOptions, SplitOptions
from shardwright.options.recipe import Recipe
from shardwright.options.source import SourceOptions
from shardwright.planning.draft import Draft
from shardwright.validation.distribution import Distribution
from shardwright.validation.finding import Finding, counted, listed, percent, quoted
from shardwright.validation.statistics import Statistics

KINDS = ("shrink", "schema", "drift")

_KOLMOGOROV = 2.2  # two samples of one distribution pass this bound once in 8,000 times


def baseline(spread: Mapping[str, Distribution]) -> Statistics:
    """What the next version's pixels are compared with."""
    return {
        name: {"bins": values.bins.tolist(), "counts": values.counts.astype(int).tolist(), "mean": values.mean}
        for name, values in spread.items()
        if name in ("brightness", "contrast", "sharpness") or name.startswith("channel_")
    }


def same_options(group: type[Options], old: Manifest, new: Manifest) -> bool:
    """Of those that both recipes know. The seed decides no count."""
    names = (name for name in group.model_fields if name != "seed" and name in old.recipe and name in new.recipe)
    return all(old.recipe[name] == new.recipe[name] for name in names)


@dataclass(frozen=True)
class Change:
    parent: Manifest
    before: Statistics  # the parent's; empty when its file is lost, which leaves what the manifest tells
    draft: Draft
    after: Statistics
    recipe: Recipe

    def findings(self) -> Iterator[Finding]:
        # One cause is told once: a smaller source explains the smaller splits.
        yield from list(self._source_shrink()) or self._split_shrink()
        yield from self._classes_gone()
        yield from self._schema()
        yield from self._class_drift()
        yield from self._pixel_drift()

    def _same(self, *groups: type[Options]) -> bool:
        return all(same_options(group, self.parent, self.draft.manifest) for group in groups)

    @property
    def _same_selection(self) -> bool:
        old, new = (manifest.fates.get("excluded", 0) for manifest in (self.parent, self.draft.manifest))
        longer_list = self.recipe.exclude_from is not None and new > old
        return self._same(SourceOptions, SelectOptions) and not longer_list

    def _shrink(self, what: str, old: int, new: int) -> Iterator[Finding]:
        if old and (old - new) / old > self.recipe.max_shrink:
            message = (
                f"{what} fell from {old:,} to {new:,} since the previous version, by {percent(1 - new / old)}. "
                "Check that the source is complete. If this is meant, use --accept shrink."
            )
            yield Finding("shrink", message, old - new, blocks=True)

    def _source_shrink(self) -> Iterator[Finding]:
        old, new = (sum(m.fates.values()) - m.fates.get("skipped", 0) for m in (self.parent, self.draft.manifest))
        if whole := list(self._shrink("The number of pictures found", old, new)):
            yield from whole
        elif self._same(SourceOptions):
            for split, count in self.before.get("found", {}).items():
                what = f"The number of pictures found in the source's {split} split"
                yield from self._shrink(what, count, self.after["found"].get(split, 0))

    def _split_shrink(self) -> Iterator[Finding]:
        if not self._same_selection:
            return
        if self._same(SplitOptions, BalanceOptions) and not self.recipe.resplit:
            for name, split in self.parent.splits.items():
                now = self.draft.manifest.splits.get(name)
                yield from self._shrink(f"The {name} split's record count", split.count, now.count if now else 0)
        else:
            old, new = (
                sum(manifest.fates.get(fate, 0) for fate in ("written", "balanced_out", "deferred"))
                for manifest in (self.parent, self.draft.manifest)
            )
            yield from self._shrink("The number of usable pictures", old, new)

    def _classes_gone(self) -> Iterator[Finding]:
        old, new = (_totals(m.classes, {n: s.class_counts for n, s in m.splits.items()}) for m in self._manifests)
        gone = [name for name in old if name not in new]
        if gone and not self._same_selection:
            # The recipe may have renamed or left out any class, except one of which the source has nothing now.
            was, now = (
                {n for names in s.get("classes", {}).get("found", {}).values() for n in names} for s in self._both
            )
            gone = [name for name in gone if name in was - now] if self._same(SourceOptions) else []
        if gone and self.draft.manifest.splits:
            message = (
                f"{counted(len(gone), 'class has', 'classes have')} no pictures any more: {listed(gone)}. "
                "Check that the source is complete. If this is meant, use --accept shrink."
            )
            yield Finding("shrink", message, len(gone), blocks=True)

    @property
    def _manifests(self) -> tuple[Manifest, Manifest]:
        return self.parent, self.draft.manifest

    @property
    def _both(self) -> tuple[Statistics, Statistics]:
        return self.before, self.after

    def _schema(self) -> Iterator[Finding]:
        old, new = self._manifests
        if not new.splits or not self._same(SourceOptions, ImageOptions):
            return
        changed = [
            f"the {name} from {getattr(old, name)} to {getattr(new, name)}"
            for name in ("dtype", "encoding")
            if getattr(old, name) != getattr(new, name)
        ]
        # A side that varied may take any length: whoever reads the dataset is ready for that.
        if any(was not in (None, now) for was, now in zip(old.shape, new.shape, strict=True)):
            was, now = ("×".join(str(side or "any") for side in shape) for shape in (old.shape, new.shape))
            changed.insert(0, f"the shape from {was} to {now}")
        if changed:
            message = (
                f"Under the same recipe the source has changed {' and '.join(changed)}, which may break whatever reads "
                "the dataset. Fix these with --size, --color or --encoding. If this is meant, use --accept schema."
            )
            yield Finding("schema", message, len(changed), blocks=True)

    def _class_drift(self) -> Iterator[Finding]:
        if "classes" not in self.before or not self._same_selection:
            return
        old, new = (_totals(s["classes"]["names"], s["classes"]["before"]) for s in self._both)
        if not old or not new:
            return
        names = list(old | new)
        counts = np.array([[old[name] for name in names], [new[name] for name in names]])
        was, now = counts / counts.sum(axis=1, keepdims=True)
        moved = np.abs(now - was).sum() / 2
        # Two random samples of one mix: their mean distance, and over three standard deviations of it.
        noise = math.sqrt(1 / old.total() + 1 / new.total()) * (0.4 * np.sqrt(counts.sum(0) / counts.sum()).sum() + 1.2)
        if moved > max(self.recipe.max_drift, noise):
            most = int(np.abs(now - was).argmax())
            message = (
                f"The class mix has moved by {percent(moved)} since the previous version. Most of all, "
                f"{quoted(names[most])} went from {percent(was[most])} to {percent(now[most])} of the pictures."
            )
            yield Finding("drift", message)

    def _pixel_drift(self) -> Iterator[Finding]:
        if not self._same_selection or not self._same(ImageOptions, BalanceOptions):
            return
        old, new = (statistics.get("baseline", {}) for statistics in self._both)
        moves = {name: _moved(old[name], new[name]) for name in new if name in old}
        if moves and moves[most := max(moves, key=moves.__getitem__)] > self.recipe.max_drift:
            message = (
                f"The pixel distribution has moved since the previous version. Most of all, the mean "
                f"{most.replace('channel_', 'of channel ')} went from {old[most]['mean']:.3g} to "
                f"{new[most]['mean']:.3g}, with at least {percent(moves[most])} of the pictures shifted."
            )
            yield Finding("drift", message)


def _totals(names: list[str], by_split: Mapping[str, list[int]]) -> Counter[str]:
    """Over all splits, of the classes that have any."""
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
