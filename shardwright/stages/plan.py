"""From the plan's sums to the version that the build would publish."""

import json
import math
from dataclasses import dataclass
from typing import Any

import xxhash

from shardwright.errors import ShardwrightError
from shardwright.format.manifest import FATES, MANIFEST, Anomaly, Manifest, Split
from shardwright.history.draws import Past
from shardwright.history.verify import checksum
from shardwright.history.versions import contents, lacking
from shardwright.options.base import IS_PATH
from shardwright.options.recipe import Recipe
from shardwright.options.validation import CheckOptions
from shardwright.planning.classes import Classes
from shardwright.planning.draft import Draft
from shardwright.planning.order import Layout, shard_count
from shardwright.stages.run import Run
from shardwright.stages.totals import Example, Summary

_FULL_SCALE = {"uint8": 255, "uint16": 65535}
_REMEDIES = {
    "channels": "Choose --color rgb or --color gray.",
    "dtype": "Convert them to one dtype.",
    "encoding": "Choose an --encoding.",
    "height": "Raw records need one size: give --size, or --encoding jpeg, png or original.",
    "width": "Raw records need one size: give --size, or --encoding jpeg, png or original.",
}


@dataclass(frozen=True)
class Outline:
    draft: Draft
    layout: Layout
    decoded: int
    to_restore: int
    payload_bytes: int


def check_form(extremes: dict[str, tuple[Example, Example]]) -> None:
    for name, remedy in _REMEDIES.items() if extremes else ():
        low, high = extremes[name]
        if low[0] != high[0] and (name not in ("height", "width") or extremes["encoding"][0][0] == "raw"):
            raise ShardwrightError(f"The pictures differ: {low[1]} is {low[2]}, but {high[1]} is {high[2]}. {remedy}")


def outline(
    summary: Summary, classes: Classes, run: Run, past: Past, features: dict[str, Any], layout_notes: list[str]
) -> Outline:
    with run.guard():
        check_form(summary.extremes)
        if not classes.records and not summary.fates["rejected"]:
            fates = ", ".join(f"{count:,} {fate}" for fate, count in sorted(summary.fates.items()))
            raise ShardwrightError(
                f"There is no picture to write ({fates or 'none found'}). Check the source, --exclude and --min-age."
            )
    records = {split: int(counts.sum()) for split, counts in classes.records.items()}
    shards = {split: shard_count(n, summary.payload_bytes[split], run.recipe.shards) for split, n in records.items()}
    form: dict[str, Any] = {
        name: low[0] if low[0] == high[0] else None for name, (low, high) in summary.extremes.items()
    }
    mean, std = _moments(summary, form.get("dtype", ""))
    manifest = Manifest(
        id=run.id,
        created=run.created,
        recipe=run.recipe.record(),
        libraries=run.libraries,
        preparation=run.preparation,
        fingerprint=_digest(summary.records_digest, classes.names, shards, form),
        inputs_digest=_digest(summary.inputs_digest),
        classes=classes.names,
        shape=(form.get("height"), form.get("width"), form.get("channels")),
        dtype=form.get("dtype", "uint8"),
        encoding=form.get("encoding", "raw"),
        features=features,
        splits={
            split: Split(count=records[split], class_counts=counts[:-1].tolist())
            for split, counts in classes.records.items()
        },
        mean=mean,
        std=std,
        fates={fate: summary.fates[fate] for fate in FATES},
        pooled=run.pooled,
        class_splits=classes.class_splits,
        draw=past.draw,
    )
    if (run.recipe.exclude or run.recipe.exclude_from) and not summary.fates["excluded"]:
        layout_notes = [
            *layout_notes,
            "No key matches --exclude or --exclude-from. `shardwright index` lists the keys.",
        ]
    warnings = [*(Anomaly(kind="layout", severity="warning", message=note) for note in layout_notes), *classes.warnings]
    pictures = {split: counts[:-1].tolist() for split, counts in classes.pictures.items()}
    draft = Draft(manifest, pictures, warnings, not past.exposed and _unchanged(manifest, run))
    layout = Layout(records, shards, dict(summary.bucket_sizes))
    return Outline(draft, layout, summary.decoded, summary.to_restore, summary.payload_bytes.total())


def _digest(*values: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(values, sort_keys=True).encode())


def _moments(summary: Summary, dtype: str) -> tuple[list[float] | None, list[float] | None]:
    scale, means, deviations = _FULL_SCALE.get(dtype, 1), [], []
    for channel in range(len(summary.sums) // 2):
        total, squares = summary.sums["sum", channel], summary.sums["sum_squares", channel]
        if total is None or squares is None:
            return None, None
        mean = total / summary.pixels
        means.append(float(mean / scale))
        deviations.append(math.sqrt(max(float(squares / summary.pixels - mean**2), 0)) / scale)
    return means or None, deviations or None


def _decisive(manifest: Manifest) -> tuple[object, ...]:
    """What a new version would differ in. Checks decide no content, and a file counts by its effect, not its path."""
    paths = {name for name, field in Recipe.model_fields.items() if IS_PATH in field.metadata}
    recipe = {
        name: value for name, value in manifest.recipe.items() if name not in {*paths, *CheckOptions.model_fields}
    }
    return manifest.fingerprint, manifest.inputs_digest, manifest.preparation, manifest.pooled, recipe


def _unchanged(manifest: Manifest, run: Run) -> bool:
    if run.parent is None or run.parent_folder is None or run.recipe.no_reuse:
        return False
    return _decisive(manifest) == _decisive(run.parent) and _looks_whole(run.parent, run.parent_folder)


def _looks_whole(manifest: Manifest, folder: str) -> bool:
    """Whether every file is there. A shard is read only if it was modified after the manifest."""
    found = contents(folder)
    if MANIFEST not in found or lacking(manifest, found):
        return False
    for shard in (shard for split in manifest.splits.values() for shard in split.shards):
        entry = found[shard.file]
        if found[shard.offsets].size != 8 * (shard.count + 1):
            return False
        if entry.modified > found[MANIFEST].modified and checksum(entry.path) != shard.checksum:
            return False
    return True
