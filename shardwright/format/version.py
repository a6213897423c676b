"""A published version as it is stored. `Dataset` is its public face."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format import releases
from shardwright.format.manifest import Manifest, Split
from shardwright.format.splits import KNOWN_SPLITS

Splits = str | Sequence[str]  # one name, or several that are read as one


@dataclass(frozen=True)
class Version:
    root: str  # the dataset's folder
    number: int
    manifest: Manifest = field(repr=False, hash=False)
    named: bool = field(compare=False)  # the caller asked for this number, rather than for the current version

    @classmethod
    def open(cls, path: str | os.PathLike[str], number: int | None = None) -> Self:
        """The version with this number, or the current one."""
        root = storage.absolute(path)
        published = releases.published(root, number)
        release = releases.read(root, published[-1] if number is None else int(number))
        return cls(root, release.number, Manifest.read(releases.version_folder(root, release.id)), number is not None)

    @property
    def counts(self) -> dict[str, int]:
        return {name: split.count for name, split in self.manifest.splits.items()}

    def split(self, name: str) -> Split:
        """The split that a user calls `name`, in any of its spellings."""
        splits = self.manifest.splits
        spelled = name.strip().lower()
        if split := splits.get(KNOWN_SPLITS.get(spelled, spelled)):
            return split
        raise ShardwrightError(f"{self.root} has no split {name!r}. It has {', '.join(splits)}.")

    def splits(self, split: Splits) -> list[Split]:
        """What a `split` argument stands for, in the order given. A set is refused, as its order differs by process."""
        names = [split] if isinstance(split, str) else split
        if not isinstance(names, Sequence) or not names or not all(isinstance(name, str) for name in names):
            raise ShardwrightError(
                f"split={split!r}: it must be a name or a list of names, of {', '.join(self.counts)}."
            )
        found = [self.split(name) for name in names]
        if len(set(map(id, found))) < len(found):
            raise ShardwrightError(
                f"split={split!r} names a split twice, which would repeat its records. Name each once."
            )
        return found

    def file(self, relative: str) -> str:
        """The full path of a file that the manifest names."""
        return storage.join(releases.version_folder(self.root, self.manifest.id), relative)

    def shard_files(self, split: str) -> list[str]:
        return [self.file(shard.file) for shard in self.split(split).shards]

    def index_files(self) -> list[str]:
        return [self.file(name) for name in self.manifest.index]
