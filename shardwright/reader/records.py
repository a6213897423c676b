"""The stored records that a reader draws on: splits of a version, or other people's files."""

import os
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shardwright import storage
from shardwright.dataset import Dataset, unwrap
from shardwright.errors import ShardwrightError
from shardwright.format import releases
from shardwright.format.version import Splits, Version
from shardwright.reader.arguments import split_names
from shardwright.reader.order import Share

REMEDY = "Restore it, or roll back to an earlier version; `shardwright verify` lists all damage."
UNREADABLE = f" is missing, cut off, corrupt or unreadable. {REMEDY}"


@dataclass(frozen=True)
class Records:
    """An in-memory manifest. No file is empty."""

    files: list[str]
    counts: list[int]
    sizes: list[int]
    offsets: list[str] | NDArray[np.int64]  # a file for each shard, or the content of those files, end to end
    shape: tuple[int | None, ...]
    dtype: str
    encoding: str
    features: dict[str, str]
    classes: int | None = None
    version: Version | None = None
    stratified: bool = True  # false where --keep-shards has put a night's records after the others
    splits: tuple[str, ...] = ()

    @classmethod
    def of(cls, version: Version, split: Splits) -> Self:
        """The splits end to end, once their files are seen to be there at full length: better now than hours later."""
        manifest, shards = version.manifest, [shard for each in version.splits(split) for shard in each.shards]
        files = [version.file(shard.file) for shard in shards]
        offsets = [version.file(shard.offsets) for shard in shards]
        counts, sizes = [shard.count for shard in shards], [shard.bytes for shard in shards]
        _check_sizes(dict(zip(files + offsets, sizes + [8 * (count + 1) for count in counts], strict=True)))
        stored = manifest.shape, manifest.dtype, manifest.encoding, dict[str, str](manifest.features)
        stratified = all(each.stratified for each in version.splits(split))
        names = tuple(split_names(version, split))
        return cls(files, counts, sizes, offsets, *stored, len(manifest.classes), version, stratified, names)

    @property
    def count(self) -> int:
        return sum(self.counts)

    @property
    def starts(self) -> NDArray[np.int64]:
        """The number of each shard's first record."""
        return np.cumsum([0, *self.counts[:-1]], dtype=np.int64)

    @property
    def record_bytes(self) -> int:
        """The mean in the shard where it is largest, which bounds memory where files differ in kind."""
        return max(size // count for size, count in zip(self.sizes, self.counts, strict=True))


def open_version(dataset: Any, version: int | None, start_step: int, share: Share) -> Version:
    """The version to read. A run that spans processes must name it, or a publish could come between them."""
    if isinstance(dataset, Dataset):
        if version not in (None, dataset.version):
            raise ShardwrightError(
                f"version={version!r}, but the Dataset is version {dataset.version}. Give its path instead."
            )
        opened = unwrap(dataset)
    elif isinstance(dataset, str | os.PathLike) and not _looks_foreign(storage.absolute(dataset)):
        opened = Version.open(dataset, version)
    else:
        raise ShardwrightError(
            f"{dataset!r} is not a dataset's folder. Give the OUTPUT of `shardwright build`, or for TFRecord files "
            "with no manifest add their shape= and dtype=."
        )
    if version is None and not opened.named and (start_step or share.local < share.replicas):
        raise ShardwrightError(
            f"{'A resumed run' if start_step else 'A run on several input pipelines'} must name its version, so that "
            f"a new build cannot change the data under it. Give version=; this one is {opened.number}."
        )
    return opened


def _looks_foreign(path: str) -> bool:
    return storage.stat(path) is not None or ("*" in path and not releases.numbers(path))


def _check_sizes(expected: dict[str, int]) -> None:
    folders = {path.rpartition("/")[0] for path in expected}
    found = {entry.path: entry.size for folder in folders for entry in storage.children(folder)[0]}
    for path, size in expected.items():
        if path not in found:
            raise ShardwrightError(f"{path} is missing. {REMEDY}")
        if found[path] != size:
            raise ShardwrightError(f"{path} has {found[path]:,} bytes, and should have {size:,}. {REMEDY}")
