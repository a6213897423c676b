"""Images with structure, and validation of made-up rows without a runner."""

import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash
from PIL import Image

from shardwright.format import hashing, rows
from shardwright.format.manifest import Manifest, Split
from shardwright.images.measures import measure
from shardwright.options.recipe import Recipe
from shardwright.planning.draft import Draft
from shardwright.validation import verdict
from shardwright.validation.options import ValidationOptions
from shardwright.validation.statistics import copies, survey
from shardwright.validation.statistics.summary import merge

LABELS = np.arange(90) % 3  # of the fixture `clean`, as are the splits
SPLITS = np.repeat(["train", "test"], [60, 30])


def scene(seed, height=48, width=64):
    """Smooth colours, which survive resizing as a photo does."""
    coarse = np.random.default_rng(seed).integers(30, 226, (6, 8, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def scenes(count, seed=0, side=16):
    return np.stack([scene([seed, i], side, side) for i in range(count)])


def recompressed(pixels, quality=70):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def kinds(result):
    return {anomaly.kind: anomaly.severity for anomaly in result.anomalies}


def only(result, kind):
    (anomaly,) = [anomaly for anomaly in result.anomalies if anomaly.kind == kind]
    return anomaly


def statistics(result):
    """Of a build's result, or of a verdict."""
    files = getattr(result, "files", None)
    return json.loads(
        files["statistics.json"] if files else (Path(result.report).parent / "statistics.json").read_bytes()
    )


def judge(folder, images, labels, splits="train", *, parts=1, parent=None, columns=None, **options):
    """Validates raw images as a build would, in `parts` partitions. Returns the verdict and the manifest.

    `parent` is what an earlier call returned.
    """
    count, height, width, channels = images.shape
    labels, splits = np.asarray(labels), np.broadcast_to(splits, count)
    folder.mkdir(exist_ok=True)
    (folder / "payloads").write_bytes(images.tobytes())
    hashes = [xxhash.xxh3_128_digest(image.tobytes()) for image in images]
    values = images.astype(np.float64)
    keys = [f"{i:06d}" for i in range(count)]
    table = rows.make(
        rows.ROW,
        key=keys,
        class_name=labels.astype(str),
        label=labels,
        split=splits,
        given_split=splits,
        fate="written",
        copies=1,
        pixel_hash=hashes,
        payload_hash=hashes,
        store="payloads",
        store_offset=np.arange(count) * images[0].nbytes,
        payload_size=images[0].nbytes,
        height=height,
        width=width,
        channels=channels,
        dtype=images.dtype.name,
        encoding="raw",
        sum=values.sum((1, 2)).tolist(),
        sum_squares=(values**2).sum((1, 2)).tolist(),
        **measure(images),
        **(columns or {}),
    )
    recipe = Recipe.parse(options)
    sizes = {
        str(name): np.bincount(labels[(splits == name) & (labels >= 0)], minlength=labels.max() + 1).tolist()
        for name in sorted(set(splits), key=lambda name: name != "train")
    }
    manifest = Manifest(
        **dict.fromkeys(("id", "created", "preparation", "fingerprint", "inputs_digest"), ""),
        recipe=recipe.record(),
        libraries={},
        mean=None,
        std=None,
        fates={"written": count},
        shape=(height, width, channels),
        dtype=images.dtype.name,
        encoding="raw",
        classes=[str(label) for label in range(labels.max() + 1)],
        splits={name: Split(count=(splits == name).sum(), class_counts=n) for name, n in sizes.items()},
    )
    scope = survey.Scope.of(manifest, recipe.seed)
    home = hashing.part_of(hashing.of_text(keys), parts)
    partitions = [
        survey.in_sample_order(rows.put(table.filter(home == i), partition_count=parts), scope.seed) for i in set(home)
    ]
    sent = pa.concat_tables(copies.candidates(partition, scope.scale, search=True) for partition in partitions)
    destinations = rows.array(sent["destination"])
    met = [rows.put(sent.filter(destinations == i), partition=i) for i in set(destinations.tolist())]
    summary = merge([*(survey.survey(partition, scope) for partition in partitions), *map(copies.compare, met)])
    if parent:
        (folder / "statistics.json").write_bytes(parent[0].files["statistics.json"])
    draft = Draft(manifest, sizes, [], unchanged=False)
    rules = recipe.part(ValidationOptions)
    return verdict.judge(summary, draft, rules, str(folder), parent and parent[1], str(folder)), manifest
