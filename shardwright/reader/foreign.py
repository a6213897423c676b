"""Other people's data/label/key shards, which have no manifest: one pass over the record headers makes one."""

import array
import math
import os
import struct
import warnings
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format import releases, tfrecord
from shardwright.format.example import parse_example
from shardwright.format.splits import TRAIN
from shardwright.format.version import Splits
from shardwright.reader import arguments
from shardwright.reader.records import Records
from shardwright.storage import globs

_TARGETS = ("boxes", "mask", "labels", "target")  # of the tasks in which `label` is always -1
_IMAGES = (b"\xff\xd8\xff", b"\x89PNG")


def looks_foreign(path: str) -> bool:
    """Whether the path is a file or a glob, and so not a dataset's folder."""
    return storage.stat(path) is not None or ("*" in path and not releases.numbers(path))


def survey(
    patterns: Any, split: Splits, version: int | None, shape: Any, dtype: DTypeLike | None, resized: bool
) -> Records:
    """The records of the files that match. If they are to be `resized`, JPEG and PNG images may have any sides."""
    given = [patterns] if isinstance(patterns, str | os.PathLike) else patterns
    if version is not None or not isinstance(given, Sequence | np.ndarray):
        raise ShardwrightError(
            "shape= and dtype= are for TFRecord files with no manifest, given as paths or globs and with no version=. "
            "To resize a dataset's images use size=, and to keep their dtype scale='none'."
        )
    sides, kind = _layout(shape, dtype)
    entries = [entry for pattern in given for entry in _match(storage.absolute(pattern))]
    # Sorted, so that workers agree even where each has listed a folder for itself.
    sizes = dict(sorted((entry.path, entry.size) for entry in entries if entry.size))
    if not sizes:
        raise ShardwrightError(f"{patterns} holds no records.")
    if split != TRAIN:
        raise ShardwrightError(f"split={split!r}: files with no manifest have no splits. Choose by the glob alone.")
    offsets, encodings = [], {}
    for path, size in sizes.items():
        with storage.open_read(path) as file:
            example = _first_example(path, file, size)
            encodings[_encoding(path, example, sides, kind)] = path
            offsets.append(_offsets(path, file, size))
    if example["label"] == [-1] and (unread := [name for name in _TARGETS if name in example]):
        warnings.warn(
            f"{path} has no label but a feature {unread[0]!r}, which is not read from files with no manifest. If they "
            "are a built dataset's, give its folder to shardwright.load, without shape= and dtype=.",
            stacklevel=3,
        )
    if len(encodings) > 1:
        raise ShardwrightError(f"{encodings['raw']} holds arrays and {encodings['original']} images. Load them apart.")
    if resized and "original" in encodings:
        sides = (None, None, sides[2])
    counts = [len(each) - 1 for each in offsets]
    (encoding,) = encodings
    return Records(list(sizes), counts, list(sizes.values()), np.concatenate(offsets), sides, kind.name, encoding, {})


def _layout(shape: Any, dtype: DTypeLike | None) -> tuple[tuple[int | None, ...], np.dtype[Any]]:
    if shape is None or dtype is None or np.shape(shape) not in ((2,), (3,)):
        raise ShardwrightError(
            f"shape={shape!r}, dtype={dtype!r}: files with no manifest need both, as in shape=(126, 126, 3), "
            "dtype='uint8'."
        )
    try:
        kind = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
    except TypeError:
        kind = np.dtype(object)
    if kind.kind not in "uif" or not kind.isnative:
        raise ShardwrightError(f"dtype={dtype!r}: it must be a little-endian integer or float type, such as 'uint8'.")
    axes = shape if len(shape) == 3 else (*shape, 1)
    return tuple(None if axis is None else arguments.whole("shape", axis, 1, 2**31 - 1) for axis in axes), kind


def _match(pattern: str) -> list[storage.FileEntry]:
    if found := globs.matching(pattern):
        return found
    raise ShardwrightError(
        f"No file matches {pattern}. With shape= and dtype=, give TFRecord files, as in 'folder/*.tfrecord'; "
        "a built dataset needs neither."
    )


def _first_example(path: str, file: BinaryIO, size: int) -> dict[str, list[Any]]:
    try:
        return parse_example(next(tfrecord.read_records(file, size))[1])
    except ValueError as error:
        raise ShardwrightError(
            f"{path} is not an uncompressed TFRecord file of Examples: {error}. If it is compressed, unpack it first."
        ) from None


def _encoding(path: str, example: dict[str, list[Any]], shape: tuple[int | None, ...], dtype: np.dtype[Any]) -> str:
    types = {name: [type(value) for value in values] for name, values in example.items()}
    if types.get("data") != [bytes] or types.get("label") != [int]:
        raise ShardwrightError(
            f"{path} has the features {', '.join(sorted(example))}, and needs one `data` of bytes and one integer "
            "`label`. `shardwright build` converts other layouts."
        )
    (data,) = example["data"]
    if None not in shape and len(data) == math.prod(filter(None, shape)) * dtype.itemsize:
        return "raw"
    if data.startswith(_IMAGES) and dtype in (np.uint8, np.uint16):
        return "original"
    raise ShardwrightError(
        f"{path} holds images of {len(data):,} bytes, which is not {dtype} {shape}. Check shape= and dtype=."
    )


def _offsets(path: str, file: BinaryIO, size: int) -> np.ndarray[Any, Any]:
    """From the lengths alone. The CRCs are checked when a record is read."""
    offsets = array.array("q", [0])
    while (at := offsets[-1]) < size:
        file.seek(at)
        (length,) = struct.unpack("<Q", file.read(8).ljust(8, b"\0"))
        end = at + tfrecord.HEADER + length + tfrecord.FOOTER
        if not length or end > size:
            raise ShardwrightError(f"{path} is cut off or corrupt at byte {at:,}. Restore it, or leave it out.")
        offsets.append(end)
    return np.asarray(offsets)
