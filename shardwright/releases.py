"""The line of releases. The highest number is current, and an entry is never changed or deleted."""

import datetime
import re
import secrets

from shardwright import storage
from shardwright.errors import BuildFailure, ShardwrightError
from shardwright.manifest import Stored

RELEASES, VERSIONS, RUNS = "releases", "versions", "runs"
RUN_ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{12}")  # names a run's folder, and the version that it writes


class Release(Stored):
    number: int
    id: str  # of the version folder
    created: str  # ISO 8601, UTC
    rollback_to: int | None = None


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def new_run_id() -> str:
    return f"{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(6)}"


def version_folder(root: str, version_id: str) -> str:
    return storage.join(root, VERSIONS, version_id)


def _path(root: str, number: int) -> str:
    return storage.join(root, RELEASES, f"{number:06d}.json")


def numbers(root: str) -> list[int]:
    names = (storage.name(entry.path) for entry in storage.children(storage.join(root, RELEASES))[0])
    return sorted(int(name[:-5]) for name in names if re.fullmatch(r"\d{6,}\.json", name))


def read(root: str, number: int) -> Release:
    """Raises FileNotFoundError when there is no such release."""
    path = _path(root, number)
    try:
        release = Release.model_validate_json(storage.read(path))
        if not RUN_ID.fullmatch(release.id):
            raise ValueError(release.id)
    except ValueError as error:
        raise ShardwrightError(f"{path} is damaged, or is not a Shardwright release entry.") from error
    return release


def current(root: str) -> Release | None:
    found = numbers(root)
    return read(root, found[-1]) if found else None


class LostRace(BuildFailure):
    pass


def append(root: str, release: Release) -> None:
    """Publish, unless another release took that number first. Doing it again is harmless."""
    written = storage.write_new(_path(root, release.number), release.model_dump_json(indent=1).encode())
    if not written and read(root, release.number).id != release.id:
        raise LostRace(
            f"Another build or rollback published version {release.number} of {root} first, so this one published "
            "nothing. Run it again to build on that version."
        )
