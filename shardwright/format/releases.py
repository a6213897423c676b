"""The line of releases. The highest number is current, and a sound entry is never changed or deleted."""

import datetime
import re
import secrets
import shlex
from collections.abc import Sequence

from shardwright import storage
from shardwright.errors import BuildFailure, ShardwrightError
from shardwright.format.document import Document

RELEASES, VERSIONS, RUNS, PINS = "releases", "versions", "runs", "pins"
COMPARISONS = "comparisons"  # of pixels, under --drop
RUN_ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{12}")  # names a run's folder, and the version that it writes
LOST = "00000000T000000Z-000000000000"  # the id in an entry that only keeps a lost one's number from being used again


class Release(Document):
    number: int
    id: str  # of the version folder
    created: str  # ISO 8601, UTC
    rollback_to: int | None = None


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def new_run_id() -> str:
    return f"{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(6)}"


def started(run_id: str) -> datetime.datetime:
    return datetime.datetime.fromisoformat(run_id.partition("-")[0])


def run_ids(root: str, folder: str) -> list[str]:
    """Those that have a folder in VERSIONS or in RUNS, oldest first."""
    names = map(storage.name, storage.children(storage.join(root, folder))[1])
    return sorted(filter(RUN_ID.fullmatch, names))


def version_folder(root: str, version_id: str) -> str:
    return storage.join(root, VERSIONS, version_id)


def entry_path(root: str, number: int) -> str:
    return storage.join(root, RELEASES, f"{number:06d}.json")


def numbers(root: str) -> list[int]:
    names = (storage.name(entry.path) for entry in storage.children(storage.join(root, RELEASES))[0])
    return sorted(int(name[:-5]) for name in names if re.fullmatch(r"\d{6,}\.json", name))


def pinned(root: str) -> set[int]:
    names = (storage.name(entry.path) for entry in storage.children(storage.join(root, PINS))[0])
    return {int(name) for name in names if re.fullmatch(r"[0-9]+", name)}


def remedy(root: str) -> str:
    return f"Restore {RELEASES}/ from a backup, or run `shardwright mend {shlex.quote(root)}`."


def published(root: str, wanted: int | None = None) -> list[int]:
    """The version numbers, of which there is at least one, and among which is `wanted`."""
    found = numbers(root)
    if not found:
        advice = "Give the OUTPUT of `shardwright build`. For a source of images, use `shardwright inspect`."
        if run_ids(root, RUNS):
            advice = f"No build has succeeded there. `shardwright status {shlex.quote(root)}` says why."
        if run_ids(root, VERSIONS):
            advice = f"Either no build has finished, or its release entries are lost. If they are: {remedy(root)}"
        raise ShardwrightError(f"{root} holds no published dataset. {advice}")
    if wanted is not None and (isinstance(wanted, bool) or wanted not in found):
        if type(wanted) is int and 0 < wanted < found[-1]:
            raise ShardwrightError(f"{entry_path(root, wanted)} is missing. {remedy(root)}")
        raise ShardwrightError(f"{root} has no version {wanted!r}. The current one is {found[-1]}.")
    return found


def _parse(content: bytes, number: int) -> Release | None:
    try:
        release = Release.model_validate_json(content)
    except ValueError:
        return None
    if not RUN_ID.fullmatch(release.id) or not 0 <= (release.rollback_to or 0) < number:
        return None
    return release.model_copy(update={"number": number})  # an entry that was copied by hand has its file's number


def readable(root: str, wanted: Sequence[int]) -> dict[int, Release]:
    """Those of the entries that are there and undamaged."""
    files = zip(wanted, storage.read_many([entry_path(root, number) for number in wanted]), strict=True)
    return {number: release for number, file in files if file and (release := _parse(file[0], number))}


def newest(root: str) -> Release | None:
    """The entry with the highest number, if it is undamaged."""
    return next(iter(readable(root, numbers(root)[-1:]).values()), None)


def read(root: str, number: int) -> Release:
    """Raises FileNotFoundError when there is no such release."""
    path = entry_path(root, number)
    if not (release := _parse(storage.read(path), number)):
        raise ShardwrightError(f"{path} is damaged, or is not a Shardwright release entry. {remedy(root)}")
    if release.id == LOST:
        raise ShardwrightError(
            f"The entry of version {number} of {root} was lost, and nothing tells which records it had. Choose "
            "another version from `shardwright versions`; `shardwright rollback` makes it current."
        )
    return release


def current(root: str) -> Release | None:
    found = numbers(root)
    return read(root, found[-1]) if found else None


class LostRace(BuildFailure):
    """Another build or rollback took the number first."""


def append(root: str, release: Release) -> None:
    """Publish, unless another release took that number first. Doing it again is harmless."""
    written = storage.write_new(entry_path(root, release.number), release.model_dump_json(indent=1).encode())
    if not written and read(root, release.number).id != release.id:
        raise LostRace(
            f"Another build or rollback published version {release.number} of {root} first, so this one published "
            "nothing. Run it again to build on that version."
        )


def restore(root: str, release: Release) -> None:
    """Write an entry that is missing or damaged."""
    path = entry_path(root, release.number)
    if storage.stat(path) and not readable(root, [release.number]):
        storage.write(path, release.model_dump_json(indent=1).encode())
    else:
        append(root, release)
