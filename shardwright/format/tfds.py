"""The files with which `tfds.builder_from_directory` opens a version's folder. TFDS itself is not imported."""

import json
from collections.abc import Sequence
from typing import Any

from shardwright.format.feature import TargetNames, kinds_of, target
from shardwright.format.manifest import Manifest

_TEMPLATE = "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}"
_EVERY_SPLIT = "all"  # TFDS keeps this name for the union, and opens no dataset that uses it


def files(manifest: Manifest, number: int) -> dict[str, bytes]:
    """By name. There are none if a template cannot name the shards, since TFDS has no other way to find them."""
    splits = []
    for name, split in manifest.splits.items():
        count = len(split.shards)
        digits = max(5, len(str(count)))
        expected = [f"{name}/{name}-{i:0{digits}d}-of-{count:0{digits}d}.tfrecord" for i in range(count)]
        if name == _EVERY_SPLIT or [shard.file for shard in split.shards] != expected:
            return {}
        splits.append(
            {
                "name": name,
                "filepathTemplate": f"{name}/{_TEMPLATE}",
                "numBytes": str(sum(shard.bytes for shard in split.shards)),
                "shardLengths": [str(shard.count) for shard in split.shards],
            }
        )
    info = {
        "name": "shardwright",
        "version": f"{number}.0.0",
        "fileFormat": "tfrecord",
        "supervisedKeys": {"tuple": {"items": [_nest("data"), _nest(target(manifest.annotations))]}},
        "splits": splits,
    }
    documents = {"dataset_info.json": info, "features.json": _features(manifest)}
    found = {name: json.dumps(document, indent=1).encode() for name, document in documents.items()}
    # TFDS reads a name a line and strips it, so any other name would come back changed, or shift the labels.
    if manifest.classes and all(name.strip().splitlines() == [name] for name in manifest.classes):
        lists = [kind.name for kind in kinds_of(manifest.annotations) if kind.lists_labels]
        for feature in ("label", *lists):
            found[f"{feature}.labels.txt"] = "".join(f"{name}\n" for name in manifest.classes).encode()
    return found


def _nest(names: TargetNames) -> dict[str, Any]:
    if isinstance(names, str):
        return {"featureKey": names}
    return {"dict": {"dict": {key: _nest(name) for key, name in names.items()}}}


def entry(path: str, key: str, **content: Any) -> dict[str, Any]:
    """A feature in features.json, by the path of TFDS's class for it and the key under which that finds its content."""
    return {"pythonClassName": f"tensorflow_datasets.core.features.{path}", key: content}


def _shape(sides: Sequence[int | None]) -> dict[str, list[str]]:
    return {"dimensions": [str(-1 if side is None else side) for side in sides]}


def tensor(dtype: str, shape: Sequence[int | None], encoding: str = "none") -> dict[str, Any]:
    return entry("tensor_feature.Tensor", "tensor", shape=_shape(shape), dtype=dtype, encoding=encoding)


def _image(shape: Sequence[int | None], dtype: str) -> dict[str, Any]:
    return entry("image_feature.Image", "image", shape=_shape(shape), dtype=dtype)


def mask(manifest: Manifest) -> dict[str, Any]:
    return _image([*manifest.shape[:2], 1], "uint8")


def label(manifest: Manifest) -> dict[str, Any]:
    return entry("class_label_feature.ClassLabel", "classLabel", numClasses=str(len(manifest.classes)))


def sequence(item: dict[str, Any]) -> dict[str, Any]:
    return entry("sequence_feature.Sequence", "sequence", feature=item, length="-1")


def _features(manifest: Manifest) -> dict[str, Any]:
    shape = manifest.shape[:1] if manifest.vectors else manifest.shape
    features = {
        "data": tensor(manifest.dtype, shape, "bytes") if manifest.encoding == "raw" else _image(shape, manifest.dtype),
        "label": label(manifest),
        "key": tensor("string", []),
        # TFDS takes a slash in a name for nesting.
        **{name: tensor(dtype, []) for name, dtype in manifest.features.items() if "/" not in name},
        **{kind.name: kind.describe_to_tfds(manifest) for kind in kinds_of(manifest.annotations)},
    }
    return entry("features_dict.FeaturesDict", "featuresDict", features=features)
