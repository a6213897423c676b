"""One run of a build: what every stage may know about it."""

from dataclasses import dataclass

from shardwright import releases, storage
from shardwright.manifest import Manifest
from shardwright.recipe import Recipe


@dataclass(frozen=True)
class Run:
    id: str  # also names the version that it writes
    created: str
    output: str
    folder: str  # for its staging files and its result
    recipe: Recipe
    parent: Manifest | None  # the version that was current when it began
    parent_number: int  # 0 without one
    preparation: str
    libraries: dict[str, str]

    @property
    def version_folder(self) -> str:
        return releases.version_folder(self.output, self.id)

    @property
    def parent_folder(self) -> str | None:
        return releases.version_folder(self.output, self.parent.id) if self.parent else None

    def parent_files(self, relative: list[str]) -> list[str]:
        return [storage.join(self.parent_folder, name) for name in relative] if self.parent_folder else []
