"""One published version of a dataset."""

import os
from dataclasses import dataclass, field
from typing import Literal, Self

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format import releases
from shardwright.format.manifest import Manifest, Split
from shardwright.format.splits import KNOWN_SPLITS, TRAIN


@dataclass(frozen=True)
class Dataset:
    """A version of a dataset. It stays on that version, whatever is published later."""

    path: str
    version: int
    _manifest: Manifest = field(repr=False, hash=False)
    _named: bool = field(repr=False, compare=False)  # the caller chose the version

    @classmethod
    def open(cls, path: str | os.PathLike[str], version: int | None = None) -> Self:
        """Open the given version, or the current one."""
        root = storage.absolute(path)
        published = releases.published(root, version)
        release = releases.read(root, published[-1] if version is None else int(version))
        manifest = Manifest.read(releases.version_folder(root, release.id))
        return cls(root, release.number, manifest, version is not None)

    @property
    def fingerprint(self) -> str:
        """Equal for versions with the same classes and the same records in the same places."""
        return self._manifest.fingerprint

    @property
    def classes(self) -> list[str]:
        """Class names, by label."""
        return list(self._manifest.classes)

    @property
    def shape(self) -> tuple[int | None, int | None, int | None]:
        """Height, width and channels, with None for what varies."""
        return self._manifest.shape

    @property
    def dtype(self) -> str:
        return self._manifest.dtype

    @property
    def encoding(self) -> str:
        return self._manifest.encoding

    @property
    def counts(self) -> dict[str, int]:
        """Records by split."""
        return {name: split.count for name, split in self._manifest.splits.items()}

    @property
    def mean(self) -> list[float] | None:
        """By channel, over the train split; in [0, 1] for uint8 and uint16. None without a train split."""
        return self._manifest.mean

    @property
    def std(self) -> list[float] | None:
        return self._manifest.std

    @property
    def class_weights(self) -> dict[int, float]:
        """Keras's `class_weight`, under which every train class weighs the same. An empty class gets 0."""
        counts = self.class_counts(TRAIN)
        share = sum(counts) / max(1, sum(map(bool, counts)))
        return {label: share / count if count else 0.0 for label, count in enumerate(counts)}

    def class_counts(self, split: str = TRAIN) -> list[int]:
        """Records by label."""
        return list(self._split(split).class_counts)

    def files(self, split: str = TRAIN) -> list[str]:
        """The full paths of a split's shards, in order."""
        return [self._file(shard.file) for shard in self._split(split).shards]

    def steps(self, split: str, batch_size: int, remainder: Literal["keep", "pad", "drop"] = "keep") -> int:
        """Steps an epoch, at this global batch size."""
        if batch_size < 1:
            raise ShardwrightError(f"batch_size={batch_size!r}: it must be at least 1.")
        if remainder not in ("keep", "pad", "drop"):
            raise ShardwrightError(f"remainder={remainder!r}: it must be 'keep', 'pad' or 'drop'.")
        whole, rest = divmod(self._split(split).count, batch_size)
        return whole + (rest > 0 and remainder != "drop")

    def _split(self, name: str) -> Split:
        splits = self._manifest.splits
        spelled = name.strip().lower()
        if split := splits.get(KNOWN_SPLITS.get(spelled, spelled)):
            return split
        raise ShardwrightError(f"{self.path} has no split {name!r}. It has {', '.join(splits)}.")

    def _file(self, relative: str) -> str:
        return storage.join(releases.version_folder(self.path, self._manifest.id), relative)
