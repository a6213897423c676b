"""The files with which `tfds.builder_from_directory` opens a version's folder. TFDS itself is not imported."""

import json
from typing import Any

from shardwright.format.feature import Feature
from shardwright.format.manifest import Manifest
from shardwright.format.targets import Target, target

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
        lists = [name for name, feature in manifest.annotations.items() if feature.kind in ("label_set", "labels")]
        for feature in ("label", *lists):
            found[f"{feature}.labels.txt"] = "".join(f"{name}\n" for name in manifest.classes).encode()
    return found


def _nest(names: Target) -> dict[str, Any]:
    if isinstance(names, str):
        return {"featureKey": names}
    return {"dict": {"dict": {key: _nest(name) for key, name in names.items()}}}


def _feature(path: str, kind: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{path}", kind: content}


def _tensor(dtype: str, shape: list[str], encoding: str = "none") -> dict[str, Any]:
    return _feature("tensor_feature.Tensor", "tensor", shape={"dimensions": shape}, dtype=dtype, encoding=encoding)


def _image(shape: list[str], dtype: str) -> dict[str, Any]:
    return _feature("image_feature.Image", "image", shape={"dimensions": shape}, dtype=dtype)


def _label(manifest: Manifest) -> dict[str, Any]:
    return _feature("class_label_feature.ClassLabel", "classLabel", numClasses=str(len(manifest.classes)))


def _annotation(feature: Feature, manifest: Manifest) -> dict[str, Any]:
    if feature.kind == "array":
        # With two unknown lengths TFDS would look for the bytes under another name, so such an array comes flat.
        sides = [str(-1 if side is None else side) for side in feature.shape or ()]
        return _tensor(str(feature.dtype), sides if sides.count("-1") < 2 else ["-1"], "bytes")
    mask = _image([*(str(side or -1) for side in manifest.shape[:2]), "1"], "uint8")
    single = {"number": _tensor("float32", []), "class_mask": mask}
    listed = {
        "boxes": _feature("bounding_boxes.BBoxFeature", "boundingBox", shape={"dimensions": ["4"]}, dtype="float32"),
        "label_set": _label(manifest),
        "labels": _label(manifest),
        "flags": _tensor("int64", []),
        "object_masks": mask,
    }
    if feature.kind in single:
        return single[feature.kind]
    return _feature("sequence_feature.Sequence", "sequence", feature=listed[feature.kind], length="-1")


def _features(manifest: Manifest) -> dict[str, Any]:
    shape = [str(side or -1) for side in manifest.shape[: 1 if manifest.vectors else 3]]
    features = {
        "data": _tensor(manifest.dtype, shape, "bytes")
        if manifest.encoding == "raw"
        else _image(shape, manifest.dtype),
        "label": _label(manifest),
        "key": _tensor("string", []),
        # TFDS takes a slash in a name for nesting.
        **{name: _tensor(kind, []) for name, kind in manifest.features.items() if "/" not in name},
        **{name: _annotation(feature, manifest) for name, feature in manifest.annotations.items()},
    }
    return _feature("features_dict.FeaturesDict", "featuresDict", features=features)
