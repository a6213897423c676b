"""What `shardwright validate` was asked to read, and what its records should hold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format import releases
from shardwright.format.manifest import MANIFEST
from shardwright.format.version import Version
from shardwright.options.image import DtypeOption
from shardwright.storage import globs
from shardwright.validation.report.model import RecordFormat

RESULT = "result.json"  # in the report folder
_SIDE = r"\s*([1-9]\d{0,5})\s*"
_SHAPE = re.compile(f"{_SIDE}[x×,]{_SIDE}[x×,]{_SIDE}")


class RecordFile(NamedTuple):
    path: str
    split: str
    size: int
    records: int | None = None  # the count that the manifest gives, if there is one


@dataclass(frozen=True)
class Target:
    name: str
    files: list[RecordFile]
    expected: RecordFormat

    @classmethod
    def find(cls, paths: Sequence[str], version: int | None, shape: str | None, dtype: str | None) -> Self:
        root = storage.absolute(paths[0])
        if len(paths) == 1 and storage.stat(root) is None and releases.numbers(root):
            if shape or dtype:
                raise ShardwrightError(f"{root} is a dataset, whose manifest gives --shape and --dtype. Drop them.")
            return cls._of_version(Version.open(root, version))
        if version is not None:
            raise ShardwrightError(f"--version is for a dataset, and {paths[0]} holds none.")
        entries = {entry.path: entry for path in paths for entry in _matching(path)}
        files = [RecordFile(path, "all", entries[path].size) for path in sorted(entries)]
        return cls(paths[0] if len(paths) == 1 else f"{len(files):,} files", files, _expected(shape, dtype))

    @classmethod
    def _of_version(cls, version: Version) -> Self:
        manifest = version.manifest
        files = [
            RecordFile(path, name, shard.bytes, shard.count)
            for name, split in manifest.splits.items()
            for path, shard in zip(version.shard_files(name), split.shards, strict=True)
        ]
        expected = RecordFormat(
            manifest.shape,
            manifest.dtype,
            manifest.encoding,
            manifest.classes,
            manifest.features,
            manifest.task,
            manifest.annotations,
        )
        return cls(f"{storage.name(version.root)}, version {version.number}", files, expected)


def _expected(shape: str | None, dtype: str | None) -> RecordFormat:
    if shape is None:
        if dtype:
            raise ShardwrightError("--dtype needs --shape, such as --shape 28x28x1.")
        return RecordFormat()
    if not (sides := _SHAPE.fullmatch(shape.lower())):
        raise ShardwrightError(f"--shape {shape!r}: write height, width and channels, as in 28x28x1.")
    try:
        dtype = DtypeOption(dtype=dtype).dtype
    except ValueError:
        raise ShardwrightError(f"--dtype {dtype!r}: it must be a NumPy type, such as uint8 or float32.") from None
    return RecordFormat((int(sides[1]), int(sides[2]), int(sides[3])), dtype or "uint8")


def _matching(given: str) -> list[storage.FileEntry]:
    if found := globs.matching(given):
        return found
    raise ShardwrightError(
        f"{given} is no dataset and matches no file. Give the OUTPUT of `shardwright build`, or TFRecord files, "
        "as in 'records/*.tfrecord'."
    )


def check_report_folder(folder: str) -> None:
    """Refuses a file, and a folder inside a published version, which must never change."""
    if storage.stat(folder):
        raise ShardwrightError(f"--report {folder} is a file. Name a folder.")
    parts = folder.split("/")
    above = ("/".join(parts[: i + 1]) for i, name in enumerate(parts) if releases.RUN_ID.fullmatch(name))
    if any(storage.stat(storage.join(version, MANIFEST)) for version in above):
        raise ShardwrightError(f"--report {folder} lies in a published version. Name a folder elsewhere.")
