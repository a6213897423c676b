"""Listing, rolling back and pinning. A version's number is its release's, so several may name one folder."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format import releases
from shardwright.format.manifest import MANIFEST, Manifest
from shardwright.format.releases import PINS, pinned, published
from shardwright.history import claims, record, rollbacks

ShardFiles = dict[object, int]  # sizes, by `storage.identity`


@dataclass(frozen=True)
class VersionListing:
    """One line of `shardwright versions`. The fields are the keys of its JSON."""

    version: int
    current: bool
    pinned: bool
    state: Literal["available", "pruned", "incomplete", "unreadable"] = "unreadable"
    created: str | None = None
    rollback_to: int | None = None
    fingerprint: str | None = None
    counts: dict[str, int] | None = None
    bytes: int | None = None  # of the shards
    shared_bytes: int = 0  # of those, what is stored only once for this and an earlier version


def contents(folder: str) -> dict[str, storage.FileEntry]:
    """The files below a folder, by relative path."""
    return {entry.path.removeprefix(f"{folder}/"): entry for entry in storage.walk(folder)}


def lacking(manifest: Manifest, files: Mapping[str, storage.FileEntry]) -> list[str]:
    """The version's files that are missing, or are shards of the wrong size."""
    sizes = {shard.file: shard.bytes for _, shard in manifest.shards()}
    return [name for name in manifest.files() if name not in files or sizes.get(name) not in (None, files[name].size)]


def _pin_path(root: str, number: int) -> str:
    return storage.join(root, PINS, f"{number:06d}")


def list_versions(root: str) -> list[VersionListing]:
    numbers, pins = published(root), pinned(root)
    entries = releases.readable(root, numbers)

    def describe(number: int) -> tuple[VersionListing, ShardFiles]:
        listing = VersionListing(number, current=number == numbers[-1], pinned=number in pins)
        release = entries.get(number)
        return _described(root, release, listing) if release and release.id != releases.LOST else (listing, {})

    listed, seen = [], set[object]()
    for version, shards in storage.concurrently(root, describe, numbers):
        listed.append(replace(version, shared_bytes=sum(size for file, size in shards.items() if file in seen)))
        seen.update(shards)
    return listed


def _described(root: str, release: releases.Release, listing: VersionListing) -> tuple[VersionListing, ShardFiles]:
    listing = replace(listing, created=release.created, rollback_to=release.rollback_to)
    folder = releases.version_folder(root, release.id)
    files = contents(folder)
    if MANIFEST not in files:
        return replace(listing, state="unreadable" if listing.current else "pruned"), {}
    try:
        manifest = Manifest.read(folder)
    except ShardwrightError:
        return listing, {}
    shards = {storage.identity(storage.join(folder, shard.file))[0]: shard.bytes for _, shard in manifest.shards()}
    return replace(
        listing,
        state="incomplete" if lacking(manifest, files) else "available",
        fingerprint=manifest.fingerprint,
        counts={name: split.count for name, split in manifest.splits.items()},
        bytes=sum(shard.bytes for _, shard in manifest.shards()),
    ), shards


@contextlib.contextmanager
def _whole(root: str, release: releases.Release) -> Iterator[None]:
    """Refuses a version that is not all there, and keeps prunes away from it inside the block."""
    folder = releases.version_folder(root, release.id)
    Manifest.read(folder)  # refuse a pruned version first: holding it would create its folder again
    with claims.holding(folder):
        if missing := lacking(Manifest.read(folder), contents(folder)):
            raise ShardwrightError(
                f"Version {release.number} of {root} is incomplete: {missing[0]} is missing or has the wrong size. "
                "Restore it, or choose another from `shardwright versions`."
            )
        yield


def roll_back(root: str, number: int | None) -> releases.Release | None:
    """Append a release that names version `number`'s folder. None when that folder is current already."""
    newest = published(root, number)[-1]
    record.check_end(root)
    target = _entry(root, _built_on(root, newest) if number is None else number)
    with _whole(root, target):
        with contextlib.suppress(ShardwrightError):  # a damaged entry is a reason to roll back
            if releases.read(root, newest).id == target.id:
                return None
        release = releases.Release(number=newest + 1, id=target.id, created=releases.now(), rollback_to=target.number)
        rollbacks.record(root, release)
        releases.append(root, release)
    return release


def _entry(root: str, number: int) -> releases.Release:
    published(root, number)
    return releases.read(root, number)


def _built_on(root: str, number: int) -> int:
    """The version that was current when this one's folder was built: a second rollback goes further back."""
    while earlier := _entry(root, number).rollback_to:
        number = earlier
    if number == 1:
        raise ShardwrightError(f"{root} holds its first version, so there is no earlier one. Name a version.")
    return number - 1


def pin(root: str, number: int | None) -> int:
    newest = published(root, number)[-1]
    release = releases.read(root, newest if number is None else number)
    with _whole(root, release):
        storage.write(_pin_path(root, release.number), b"")
    return release.number


def unpin(root: str, number: int) -> bool:
    """False when the version was not pinned."""
    was_pinned = number in pinned(root)
    published(root, None if was_pinned else number)  # a pin can outlive its entry
    storage.delete([_pin_path(root, number)])
    return was_pinned
