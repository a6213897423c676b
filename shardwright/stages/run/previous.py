"""What a build may take over from earlier runs."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from shardwright import storage
from shardwright.format import indexes, releases
from shardwright.format.manifest import Manifest
from shardwright.history.divisions import Past
from shardwright.history.rollbacks import InForce

# The graph holds `Previous` many times over and a manifest grows with its dataset, so each process reads it instead.
_read_manifest = functools.lru_cache(maxsize=1)(Manifest.read)


def index_tables(version_folder: str | None, columns: Sequence[str]) -> Iterator[pa.Table]:
    """A damaged file is passed over, since Reuse refuses it unless the user starts afresh."""
    for name in _read_manifest(version_folder).index if version_folder else ():
        try:
            yield indexes.read(storage.join(str(version_folder), name), columns)
        except (FileNotFoundError, ValueError):
            continue


@dataclass(frozen=True)
class Previous:
    root: str
    number: int = 0  # of the release that was current when the run began; 0 without one
    folder: str | None = None  # of that release's version
    past: Past = field(default_factory=Past)
    leftovers: tuple[str, ...] = ()  # the staging folders of killed and blocked runs with the same preparation
    same_preparation: bool = False  # the version's payloads are what this run would make
    reuses_payloads: bool = True  # no --no-reuse
    keeps_splits: bool = True  # no --resplit
    keeps_shards: bool = False  # --keep-shards, with a version whose shards may stay
    reshuffled_because: str | None = None  # why they may not, in spite of --keep-shards
    recipe_changes: tuple[str, ...] = ()  # how this run's source and recipe differ from the version's
    stored_recipe: Mapping[str, Any] = field(default_factory=dict)  # what `rebuild` would repeat, with its `source`
    rollbacks: InForce = field(default_factory=InForce)

    def manifest(self) -> Manifest | None:
        return _read_manifest(self.folder) if self.folder else None

    def index_files(self) -> list[str]:
        manifest = self.manifest()
        return [storage.join(str(self.folder), name) for name in manifest.index] if manifest else []

    def other_manifests(self) -> list[tuple[int, Manifest]]:
        """The further versions whose splits this run must learn, by number."""
        return [(number, Manifest.read(releases.version_folder(self.root, id))) for number, id in self.past.others]

    @property
    def has_memory(self) -> bool:
        return self.past.matters

    def row_count(self) -> int:
        manifest = self.manifest()
        return sum(manifest.fates.values()) + manifest.remembered + self.past.rows if manifest else 0

    def left_out_images(self) -> bool:
        manifest = self.manifest()
        if manifest is None:
            return False
        for_annotations = ("rejected", "deferred") if manifest.annotations else ()
        return any(manifest.fates[fate] for fate in ("balanced_out", "duplicate", "excluded", *for_annotations))
