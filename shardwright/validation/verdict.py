"""From the merged summary to a build's findings: read the samples, run the checks, grade them, write the files."""

import json
from collections.abc import Iterable

import numpy as np

from shardwright import storage
from shardwright.format.manifest import Manifest
from shardwright.format.splits import TRAIN
from shardwright.options.recipe import Recipe
from shardwright.options.validation import KINDS, CheckOptions
from shardwright.planning.draft import Draft, Findings
from shardwright.validation import changes, checks, sample
from shardwright.validation.distribution import distributions
from shardwright.validation.finding import Finding
from shardwright.validation.outputs import gallery, outputs
from shardwright.validation.signal import label_signal
from shardwright.validation.statistics import STATISTICS, Statistics, describe, pixel_histograms
from shardwright.validation.summary import Picture, Summary
from shardwright.validation.survey import channel_count

# Pixels that the samples may decode. Large pictures make a sample smaller, down to the second number.
_CLASS_SAMPLE = (80_000_000, 120)
_SPLIT_SAMPLE = (20_000_000, 30)


def settled(draft: Draft, parent: Manifest | None) -> bool:
    """Whether the previous version holds the same, and was judged by the same rules."""
    return draft.unchanged and parent is not None and changes.same_options(CheckOptions, parent, draft.manifest)


def repeated(parent: Manifest) -> Findings:
    """The findings of a settled build."""
    return Findings([anomaly for anomaly in parent.anomalies if anomaly.kind not in changes.KINDS])


def judge(
    summary: Summary, draft: Draft, recipe: Recipe, output: str, parent: Manifest | None, parent_folder: str | None
) -> Findings:
    manifest = draft.manifest
    spread = distributions(summary.tables.get("bins"))
    statistics = describe(summary, draft, spread) | {"baseline": changes.baseline(spread)}
    found = [
        *checks.rejected(summary, statistics, manifest, recipe.max_rejected),
        *checks.copies(summary),
        *checks.classes(draft, recipe),
        *checks.quality(summary, spread),
        *checks.cropped(summary, spread, recipe),
        *(Finding(w.kind, w.message, w.count, keys=w.examples) for w in draft.warnings),
    ]
    if parent and parent_folder:
        found += changes.Change(parent, _statistics_in(parent_folder), draft, statistics, recipe).findings()

    by_class = summary.queues("class")
    by_split = summary.queues("split")
    grid = gallery({manifest.classes[label]: queue for label, queue in by_class.items()} or by_split)
    labelled = sample.affordable(list(by_class.values()), *_CLASS_SAMPLE)
    plain = sample.affordable(list(by_split.values()), *_SPLIT_SAMPLE)
    shown = [picture for pictures in (*grid.values(), *(s for f in found for s in f.sets)) for picture in pictures]
    grids, thumbnails = sample.load(output, [*labelled, *plain], shown, channel_count(manifest))
    labelled = [picture for picture in labelled if picture in grids]

    of_splits = {name: [grids[p] for p in plain if p.split == name and p in grids] for name in manifest.splits}
    of_classes: dict[str, list[sample.Pixels]] = {}
    for picture in labelled:
        of_classes.setdefault(manifest.classes[picture.label or 0], []).append(grids[picture])
    histograms, statistics["classes"]["channel_histograms"] = pixel_histograms([of_splits, of_classes], manifest.dtype)
    for name, histogram in histograms.items():
        statistics["splits"][name]["channel_histogram"] = histogram

    if scored := _for_signal(labelled):
        labels = np.array([picture.label for picture in scored])
        statistics["label_signal"] = label_signal(sample.stacked(grids[p] for p in scored), labels, recipe.seed)
        found += checks.label_signal(statistics["label_signal"], [pictures[:4] for pictures in grid.values()][:4])

    graded = [(finding.graded(recipe), finding.sets) for finding in found]
    graded.sort(key=lambda pair: (pair[0].severity != "error", KINDS.index(pair[0].kind)))
    rejects = [picture for (picture,) in summary.picked("rejected")]
    files = outputs(storage.name(output), manifest, statistics, graded, grid, thumbnails, rejects)
    return Findings([anomaly for anomaly, _ in graded], files)


def _for_signal(pictures: Iterable[Picture]) -> list[Picture]:
    """Train pictures, where they hold two classes: true labels elsewhere must not hide shuffled ones there.

    Each is there once, since a copy is its own nearest neighbour.
    """
    distinct = list({picture.payload_hash: picture for picture in pictures}.values())
    train = [picture for picture in distinct if picture.split == TRAIN]
    return train if len({picture.label for picture in train}) > 1 else distinct


def _statistics_in(folder: str) -> Statistics:
    """A lost or damaged file must not stop every later build."""
    try:
        return dict(json.loads(storage.read(storage.join(folder, STATISTICS))))
    except (FileNotFoundError, ValueError, TypeError):
        return {}
