"""Arrays in memory, saved so that any runner's workers can read them."""

import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format.splits import TRAIN, split_name

_FORMS = 'Give a path, an array of images, (images, labels), or {"train": (images, labels), ...}.'


def _array(value: Any, role: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
        if array.dtype.hasobject:  # as pandas holds strings
            array = np.asarray(array.tolist())
    except (ValueError, TypeError):
        raise ShardwrightError(f"The {role} differ in shape, so they make no array. Save them as files.") from None
    if array.dtype.hasobject or not array.ndim:
        raise ShardwrightError(f"The {role} are a {type(value).__name__} of neither numbers nor names. {_FORMS}")
    return array


def _members(source: Any) -> dict[str, NDArray[Any]]:
    members: dict[str, NDArray[Any]] = {}
    for name, value in source.items() if isinstance(source, Mapping) else [(TRAIN, source)]:
        try:
            split = split_name(str(name))
        except ValueError as error:
            raise ShardwrightError(f"{error}.") from None
        if f"{split}/images" in members:
            raise ShardwrightError(f"The source names the {split} split twice.")
        if isinstance(value, tuple) and len(value) != 2:
            raise ShardwrightError(f"The source is a tuple of {len(value)}. {_FORMS}")
        images, labels = value if isinstance(value, tuple) else (value, None)
        if isinstance(images, tuple):  # as Keras returns its datasets
            raise ShardwrightError(f"The source is a pair of pairs, and its splits need names. {_FORMS}")
        members[f"{split}/images"] = images = _array(images, f"{split} images")
        if images.ndim < 2:
            raise ShardwrightError(f"The {split} images have the shape {images.shape}. {_FORMS}")
        if labels is not None:
            members[f"{split}/labels"] = labels = _array(labels, f"{split} labels")
            if len(labels) != len(images):
                raise ShardwrightError(f"The {split} split has {len(images):,} images and {len(labels):,} labels.")
    if not members:
        raise ShardwrightError(f"The source is empty. {_FORMS}")
    return members


def spill(source: Any, folder: str) -> str:
    """Save the arrays under `folder`, and return a path for `open_source`. Keys are arrays.npz:<split>/images:<row>."""
    members, path = _members(source), storage.join(folder, "arrays.npz")
    with storage.create(path, durable=False) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return path
