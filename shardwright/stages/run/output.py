"""Where one run writes."""

from dataclasses import dataclass

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.format import releases


@dataclass(frozen=True)
class Output:
    root: str  # the dataset
    run_id: str  # also names the version that the run writes
    number: int  # of the release that it would publish
    run_folder: str  # for its result and its errors
    preparation: str  # digest of all that decides a payload
    dry_run: bool = False
    keep_shards: bool = False
    source: str | None = None  # its path, which is stored for `rebuild`

    @property
    def version_folder(self) -> str:
        return releases.version_folder(self.root, self.run_id)

    @property
    def staging(self) -> str:
        """Relative to the root."""
        return storage.join(releases.RUNS, self.run_id, staging_name(self.preparation))

    @property
    def staging_folder(self) -> str:
        return storage.join(self.root, self.staging)

    def damaged_staging(self) -> BuildFailure:
        return BuildFailure(f"A staging file under {self.run_folder} was removed or damaged. Build again.")

    def is_published(self) -> bool:
        return self.number in releases.numbers(self.root) and releases.read(self.root, self.number).id == self.run_id


def staging_name(preparation: str) -> str:
    return f"staging-{preparation}"
