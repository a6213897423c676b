"""The files with which `tfds.builder_from_directory` opens a version's folder. TFDS itself is not imported."""

import json
from typing import Any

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
        "supervisedKeys": {"tuple": {"items": [{"featureKey": "data"}, {"featureKey": "label"}]}},
        "splits": splits,
    }
    documents = {"dataset_info.json": info, "features.json": _features(manifest)}
    found = {name: json.dumps(document, indent=1).encode() for name, document in documents.items()}
    # TFDS reads a name a line and strips it, so any other name would come back changed, or shift the labels.
    if manifest.classes and all(name.strip().splitlines() == [name] for name in manifest.classes):
        found["label.labels.txt"] = "".join(f"{name}\n" for name in manifest.classes).encode()
    return found


def _feature(path: str, kind: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{path}", kind: content}


def _tensor(dtype: str, shape: list[str], encoding: str = "none") -> dict[str, Any]:
    return _feature("tensor_feature.Tensor", "tensor", shape={"dimensions": shape}, dtype=dtype, encoding=encoding)


def _features(manifest: Manifest) -> dict[str, Any]:
    shape = [str(side or -1) for side in manifest.shape]
    if manifest.encoding == "raw":
        data = _tensor(manifest.dtype, shape, "bytes")
    else:
        data = _feature("image_feature.Image", "image", shape={"dimensions": shape}, dtype=manifest.dtype)
    features = {
        "data": data,
        "label": _feature("class_label_feature.ClassLabel", "classLabel", numClasses=str(len(manifest.classes))),
        "key": _tensor("string", []),
        # TFDS takes a slash in a name for nesting.
        **{name: _tensor(kind, []) for name, kind in manifest.features.items() if "/" not in name},
    }
    return _feature("features_dict.FeaturesDict", "featuresDict", features=features)
