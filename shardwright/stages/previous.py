"""What a build may take over from earlier runs."""

import functools
from dataclasses import dataclass, field

from shardwright.format import releases
from shardwright.format.manifest import Manifest
from shardwright.history.draws import Past

# The graph holds `Previous` many times over and a manifest grows with its dataset, so each process reads it instead.
_read_manifest = functools.lru_cache(maxsize=1)(Manifest.read)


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
    divides: bool = False  # --split

    def manifest(self) -> Manifest | None:
        return _read_manifest(self.folder) if self.folder else None

    def other_manifests(self) -> list[tuple[int, Manifest]]:
        """The further versions whose splits this run must learn, by number."""
        return [(number, Manifest.read(releases.version_folder(self.root, id))) for number, id in self.past.others]

    @property
    def has_memory(self) -> bool:
        return bool(self.number) and self.divides and self.keeps_splits

    def row_count(self) -> int:
        manifest = self.manifest()
        return sum(manifest.fates.values()) + manifest.remembered + self.past.rows if manifest else 0

    def left_out_images(self) -> bool:
        manifest = self.manifest()
        return manifest is not None and any(manifest.fates[fate] for fate in ("balanced_out", "duplicate", "excluded"))
