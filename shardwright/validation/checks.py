"""The checks that look at one version alone."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from shardwright.format.manifest import Manifest
from shardwright.format.splits import TRAIN
from shardwright.options.recipe import Recipe
from shardwright.planning.draft import Draft
from shardwright.validation.distribution import Distribution
from shardwright.validation.finding import Finding, counted, listed, percent, quoted
from shardwright.validation.statistics import Statistics
from shardwright.validation.summary import Summary

# For each of survey.FAULTS: how many times below the median a poor picture is at least, and what it is called.
_FAULTS = {
    "dark": (5, "very dark"),
    "washed_out": (4, "washed out"),
    "tiny": (3, "tiny"),
    "tall": (2.5, "oddly tall"),
    "wide": (2.5, "oddly wide"),
}
_FENCE = 3  # interquartile ranges below the first quartile, in logarithms: Tukey's "far out"
_SKEW_AT_LEAST = 10  # pictures between the largest class and the smallest


def rejected(summary: Summary, statistics: Statistics, manifest: Manifest, limit: float) -> Iterator[Finding]:
    fates = manifest.fates
    count = fates.get("rejected", 0)
    read = sum(fates.values()) - fates.get("skipped", 0) - fates.get("excluded", 0)
    keys = [picture.key for (picture,) in summary.picked("rejected")[:12]]
    left_out = statistics["left_out"]
    if not manifest.splits:
        causes = "; ".join(f"{n:,} {cause.removesuffix(': ')}" for cause, n in list(left_out.items())[:3])
        message = f"No picture is left to write ({causes}). The index gives the reason for each."
        yield Finding("rejected", message, count, blocks=True, fixed=True, keys=keys)
    elif count:
        causes = ", ".join([f"{n:,} {c[10:]}" for c, n in left_out.items() if c.startswith("rejected: ")][:3])
        blocks = count / read > limit
        message = f"{count:,} of {counted(read, 'input')} ({percent(count / read)}) could not be read: {causes}."
        advice = f" That is above --max-rejected {limit:g}. Repair or exclude them, or raise the limit."
        yield Finding("rejected", message + advice * blocks, count, blocks=blocks, keys=keys)


def copies(summary: Summary) -> Iterator[Finding]:
    counts, picked = summary.counts, summary.picked
    if count := counts["leak"]:
        message = (
            f"{counted(count, 'picture is', 'pictures are')} in more than one split, pixel for pixel, which flatters "
            "held-out scores. --dedupe keeps only the held-out copy."
        )
        yield Finding("leak", message, count, picked("leak"))
    if count := counts["group_leak"]:
        message = (
            f"{counted(count, 'group has', 'groups have')} pictures in more than one split. "
            "--resplit with --split keeps each group together."
        )
        yield Finding("leak", message, count, picked("group_leak"))
    if count := summary.seen("near_leak"):
        message = (
            f"{counted(count, 'held-out picture looks', 'held-out pictures look')} like a resized or recompressed "
            "copy of a train picture. Leave one of each pair out with --exclude."
        )
        yield Finding("near_leak", message, count, picked("near_leak"))
    if count := counts["label_conflict"]:
        message = (
            f"{counted(count, 'picture is', 'pictures are')} under more than one label. "
            "Correct the labels, or let --dedupe drop every copy."
        )
        yield Finding("label_conflict", message, count, picked("label_conflict"))
    if count := counts["dropped_conflict"]:
        message = f"--dedupe dropped {counted(count, 'input')} whose picture is under more than one label."
        yield Finding("label_conflict", message, count, picked("dropped_conflict"), fixed=True)
    if count := counts["duplicate"]:
        spare = counts["duplicate", "rows"] - count
        message = (
            f"{counted(count, 'picture occurs', 'pictures occur')} more than once, with "
            f"{counted(spare, 'spare copy', 'spare copies')}. --dedupe drops identical pictures."
        )
        yield Finding("duplicate", message, spare, picked("duplicate"))


def classes(draft: Draft, recipe: Recipe) -> Iterator[Finding]:
    names = draft.manifest.classes
    counts = {name: np.array(split.class_counts, np.int64) for name, split in draft.manifest.splits.items()}
    somewhere = sum(counts.values(), np.zeros(len(names), np.int64)) > 0
    for split, sizes in counts.items():
        absent = [names[label] for label in np.flatnonzero(somewhere & (sizes == 0))]
        # A split with no labels at all is a competition's test set.
        if absent and sizes.any() and recipe.split_by != "class":
            message = (
                f"The {split} split has no picture of {counted(len(absent), 'class', 'classes')}: {listed(absent)}."
            )
            yield Finding("missing_class", message, len(absent))
    train = counts.get(TRAIN, np.zeros(0, np.int64))
    if train.any():
        largest, smallest = train.argmax(), np.where(train > 0, train, train.max() + 1).argmin()
        most, least = int(train[largest]), int(train[smallest])
        if most > recipe.max_imbalance * least and most - least >= _SKEW_AT_LEAST:
            message = (
                f"The largest train class, {quoted(names[largest])}, has {most / least:,.1f} times the pictures of "
                f"the smallest, {quoted(names[smallest])} ({most:,} and {least:,}). Use --balance undersample or "
                "oversample, or train with the dataset's class weights."
            )
            yield Finding("imbalance", message, int(((train > 0) & (train * recipe.max_imbalance < most)).sum()))


def quality(summary: Summary, spread: Mapping[str, Distribution]) -> Iterator[Finding]:
    if count := summary.counts["not_finite"]:
        message = (
            f"{counted(count, 'image holds', 'images hold')} NaN, infinity or a value too large to square. One such "
            "image in train leaves the dataset without a mean and std. Replace the values in a --transform, as "
            "numpy.nan_to_num(image, posinf=0, neginf=0) does, or raise shardwright.Reject there."
        )
        yield Finding("quality", message, count, summary.picked("not_finite"))
    if count := summary.counts["blank"]:
        message = f"{counted(count, 'picture is', 'pictures are')} blank: one flat colour."
        yield Finding("quality", message, count, summary.picked("blank"))
    for name, (times, words) in _FAULTS.items():
        values = spread.get(name)
        if values is None or values.lows[0] < 0 or values.quantile(0.25) <= 0:  # darkness needs a true zero
            continue
        first, median, third = map(values.quantile, (0.25, 0.5, 0.75))
        poor = values.highs < min(median / times, first * (first / third) ** _FENCE)
        if poor.any():
            count, bound = int(values.counts[poor].sum()), values.highs[poor].max()
            sets = [pictures for (value, _), pictures in summary.ranked(name).items() if value <= bound]
            message = f"{counted(count, 'picture is', 'pictures are')} {words} for this dataset."
            yield Finding("quality", message, count, sets)


def cropped(summary: Summary, spread: Mapping[str, Distribution], recipe: Recipe) -> Iterator[Finding]:
    # After a --transform the source's shape says nothing about what was cropped.
    if recipe.fit == "crop" and recipe.size and not recipe.transform and (lost := spread.get("cropped")):
        count = int(lost.counts[lost.lows > recipe.max_cropped].sum())
        if 2 * count > lost.count:
            message = (
                f"--fit crop cuts over {percent(recipe.max_cropped)} off {count:,} of {counted(lost.count, 'picture')}"
                f", and typically {lost.quantile(0.5):.0%}. --fit pad keeps all of each, or give --size their shape."
            )
            yield Finding("cropped", message, count, summary.picked("cropped"))


def label_signal(scores: Mapping[str, Any] | None, sets: list[Any]) -> Iterator[Finding]:
    if scores and scores["verdict"] == "unrelated":
        means, nearest = scores["nearest_class_mean_accuracy"], scores["nearest_neighbor_accuracy"]
        message = (
            f"The labels look unrelated to the pictures. On {scores['pictures']:,} thumbnails the nearest class mean "
            f"is right for {means['value']:.0%} (chance {means['chance']:.0%}), the nearest neighbour for "
            f"{nearest['value']:.0%} (chance {nearest['chance']:.0%}), and the equal error rate is "
            f"{scores['equal_error_rate']['value']:.0%}. Check that labels and pictures are in step; classes that "
            "differ only in fine detail look like this too."
        )
        yield Finding("label_signal", message, scores["pictures"], sets)
