"""One published version of a dataset."""

import os
from dataclasses import dataclass, field
from typing import Literal, Self

from shardwright.errors import ShardwrightError
from shardwright.format.moments import moments
from shardwright.format.splits import TRAIN
from shardwright.format.version import Splits, Version


@dataclass(frozen=True)
class Dataset:
    """A version of a dataset. It stays on that version, whatever is published later."""

    path: str
    version: int
    _stored: Version = field(repr=False, hash=False)

    @classmethod
    def open(cls, path: str | os.PathLike[str], version: int | None = None) -> Self:
        """Open the given version, or the current one."""
        stored = Version.open(path, version)
        return cls(stored.root, stored.number, stored)

    @property
    def fingerprint(self) -> str:
        """Equal for versions with the same classes and the same records in the same places."""
        return self._stored.manifest.fingerprint

    @property
    def classes(self) -> list[str]:
        """Class names, by label."""
        return list(self._stored.manifest.classes)

    @property
    def shape(self) -> tuple[int | None, int | None, int | None]:
        """Height, width and channels, with None for what varies."""
        return self._stored.manifest.shape

    @property
    def dtype(self) -> str:
        return self._stored.manifest.dtype

    @property
    def encoding(self) -> str:
        return self._stored.manifest.encoding

    @property
    def counts(self) -> dict[str, int]:
        """Records by split."""
        return self._stored.counts

    @property
    def mean(self) -> list[float] | None:
        """By channel, over the train split or else the folds; in [0, 1] for uint8 and uint16. None if not finite."""
        return found[0] if (found := moments(self._stored)) else None

    @property
    def std(self) -> list[float] | None:
        return found[1] if (found := moments(self._stored)) else None

    @property
    def class_weights(self) -> dict[int, float]:
        """Keras's `class_weight`, under which every train class weighs the same. An empty class gets 0."""
        counts = self.class_counts(TRAIN)
        share = sum(counts) / max(1, sum(map(bool, counts)))
        return {label: share / count if count else 0.0 for label, count in enumerate(counts)}

    def class_counts(self, split: Splits = TRAIN) -> list[int]:
        """Records by label."""
        return [sum(counts) for counts in zip(*(each.class_counts for each in self._stored.splits(split)), strict=True)]

    def files(self, split: Splits = TRAIN) -> list[str]:
        """The full paths of a split's shards, in order."""
        return [self._stored.file(shard.file) for each in self._stored.splits(split) for shard in each.shards]

    def steps(self, split: Splits, batch_size: int, remainder: Literal["keep", "pad", "drop"] = "keep") -> int:
        """Steps an epoch, at this global batch size."""
        if batch_size < 1:
            raise ShardwrightError(f"batch_size={batch_size!r}: it must be at least 1.")
        if remainder not in ("keep", "pad", "drop"):
            raise ShardwrightError(f"remainder={remainder!r}: it must be 'keep', 'pad' or 'drop'.")
        whole, rest = divmod(sum(each.count for each in self._stored.splits(split)), batch_size)
        return whole + (rest > 0 and remainder != "drop")


def unwrap(dataset: Dataset) -> Version:
    """The version behind a Dataset that a user passed in. Not part of the public interface."""
    return dataset._stored
