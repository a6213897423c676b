"""Other people's data/label/key shards, which have no manifest: one pass over the record headers makes one."""

import array
import fnmatch
import glob
import math
import os
import re
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from shardwright import storage, tfrecord
from shardwright.errors import ShardwrightError
from shardwright.example import parse_example
from shardwright.reader import checks
from shardwright.reader.records import Records

_PICTURES = (b"\xff\xd8\xff", b"\x89PNG")


def survey(patterns: Any, shape: Sequence[int] | None, dtype: DTypeLike | None, version: int | None = None) -> Records:
    given = [patterns] if isinstance(patterns, str | os.PathLike) else patterns
    if version is not None or not isinstance(given, Sequence | np.ndarray):
        raise ShardwrightError(
            "shape= and dtype= are for TFRecord files with no manifest, given as paths or globs and with no version=. "
            "To resize a dataset's images use size=, and to keep their dtype scale='none'."
        )
    sides, kind = _layout(shape, dtype)
    sizes = {path: size for pattern in given for path, size in _match(storage.absolute(pattern)) if size}
    if not sizes:
        raise ShardwrightError(f"{patterns!r} holds no records.")
    offsets, encodings = [], {}
    for path, size in sizes.items():
        with storage.open_read(path) as file:
            encodings[_encoding(path, _first_example(path, file, size), sides, kind)] = path
            offsets.append(_offsets(path, file, size))
    if len(encodings) > 1:
        raise ShardwrightError(
            f"{encodings['raw']} holds arrays and {encodings['original']} pictures. Load them apart."
        )
    counts = [len(each) - 1 for each in offsets]
    return Records(list(sizes), counts, list(sizes.values()), np.concatenate(offsets), sides, kind.name, *encodings, {})


def _layout(shape: Any, dtype: DTypeLike | None) -> tuple[tuple[int, ...], np.dtype[Any]]:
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
    return tuple(checks.whole("shape", side, 1) for side in (*shape, 1)[:3]), kind


def _match(pattern: str) -> list[tuple[str, int]]:
    """Paths and sizes, sorted so that every worker has the same order. A file's real name is never taken as a glob."""
    if entry := storage.stat(pattern):
        found = [entry]
    elif storage.is_remote(pattern):
        folder = re.split(r"[*?[]", pattern)[0].rpartition("/")[0]
        found = [
            entry
            for entry in storage.walk(folder)
            if fnmatch.fnmatchcase(entry.path, pattern)
            and ("**" in pattern or entry.path.count("/") == pattern.count("/"))
        ]
    else:
        found = [entry for path in glob.glob(pattern, recursive=True) if (entry := storage.stat(path))]
    if not found:
        raise ShardwrightError(
            f"No file matches {pattern}. With shape= and dtype=, give TFRecord files, as in 'folder/*.tfrecord'; "
            "a built dataset needs neither."
        )
    return sorted((entry.path, entry.size) for entry in found)


def _first_example(path: str, file: BinaryIO, size: int) -> dict[str, list[Any]]:
    try:
        return parse_example(next(tfrecord.read_records(file, size))[1])
    except ValueError as error:
        raise ShardwrightError(
            f"{path} is not an uncompressed TFRecord file of Examples: {error}. If it is compressed, unpack it first."
        ) from None


def _encoding(path: str, example: dict[str, list[Any]], shape: tuple[int, ...], dtype: np.dtype[Any]) -> str:
    if [[type(value) for value in example.get(name, ())] for name in ("data", "label")] != [[bytes], [int]]:
        raise ShardwrightError(
            f"{path} has the features {', '.join(sorted(example))}, and needs one `data` of bytes and one integer "
            "`label`. `shardwright build` converts other layouts."
        )
    (data,), expected = example["data"], math.prod(shape) * dtype.itemsize
    if len(data) == expected:
        return "raw"
    if data.startswith(_PICTURES) and dtype in (np.uint8, np.uint16):
        return "original"
    raise ShardwrightError(
        f"{path} holds images of {len(data):,} bytes, and {dtype} {shape} takes {expected:,}. Check shape= and dtype=."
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
