"""Checking the release entries against the rest of a dataset, and mending them.

Entries are numbered from 1 without a gap, every pin has one, and so has every version whose build finished. Where
one of these fails, an entry was lost, and the folder that it named looks like a dead build's.
"""

import contextlib
import functools
import json
import re
import shlex
from dataclasses import dataclass

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format import releases
from shardwright.format.manifest import MANIFEST
from shardwright.format.releases import LOST, RUNS, VERSIONS, Release
from shardwright.history import claims

MAX_MISSING = 100_000  # entries; a longer gap comes from a stray file's name, and would take hours to fill


@dataclass(frozen=True, order=True)
class Unnamed:
    """A folder that has a manifest, and that no readable entry names. They sort in the order of their builds."""

    started: str  # ISO 8601, UTC
    modified: float
    id: str
    number: int | None  # the version number that it was built to have, if a result or its manifest says so
    finished: bool  # False if its build is seen to have died, or to be under way


@dataclass(frozen=True)
class VersionRecord:
    root: str
    last: int  # the highest number that has a file, readable or not; 0 without any
    entries: dict[int, Release]  # the readable ones, in order
    pins: set[int]
    unnamed: list[Unnamed]

    @property
    def strays(self) -> list[Unnamed]:
        return [folder for folder in self.unnamed if folder.finished]

    @property
    def end(self) -> int:
        """The highest number known to have been published."""
        return max([self.last, *self.pins, *(folder.number or 0 for folder in self.strays)])

    @property
    def missing(self) -> list[int]:
        if self.end - len(self.entries) > MAX_MISSING:
            raise ShardwrightError(
                f"{self.root} has {len(self.entries):,} release entries, but a pin, entry or manifest numbered "
                f"{self.end}. Remove it if Shardwright did not write it, or restore releases/ from a backup."
            )
        return [number for number in range(1, self.end + 1) if number not in self.entries]

    def damage(self) -> str | None:
        """What is wrong and how to mend it, or None for a sound record."""
        root, lost = shlex.quote(self.root), {number for number, entry in self.entries.items() if entry.id == LOST}
        if missing := self.missing:
            more = f" and {len(missing) - 1:,} more" if missing[1:] else ""
            return (
                f"The release entry of version {missing[0]}{more} is missing or damaged. {releases.remedy(self.root)}"
            )
        if self.strays:
            return f"No release entry names {VERSIONS}/{self.strays[0].id}. {releases.remedy(self.root)}"
        if self.last in lost:
            return (
                f"Nothing tells which records the current version, {self.last}, had. "
                f"Choose a version from `shardwright versions {root}`, and `rollback` to it."
            )
        if unknown := sorted(self.pins & lost):
            return (
                f"Nothing tells which records the pinned version {unknown[0]} had. "
                f"Pin the versions that you need, then run `shardwright unpin {root} {unknown[0]}`."
            )
        return None


def _started(run: str) -> str:
    return f"{run[:4]}-{run[4:6]}-{run[6:8]}T{run[9:11]}:{run[11:13]}:{run[13:15]}+00:00"


def _built_after(root: str, folder: Unnamed, release: Release) -> bool:
    """Whether the folder's build began after the release. Within one second, the files' times decide."""
    entry = storage.stat(releases.entry_path(root, release.number))
    return (folder.started, folder.modified) > (release.created, entry.modified if entry else 0)


def _number_in(path: str, key: str) -> int | None:
    with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        document = json.loads(storage.read(path))
        if document.get("status") != "blocked" and int(document[key]) > 0:
            return int(document[key])
    return None


def _unnamed(root: str, entries: dict[int, Release], run: str) -> Unnamed | None:
    files = {storage.name(entry.path): entry for entry in storage.children(releases.version_folder(root, run))[0]}
    if MANIFEST not in files:
        return None
    run_folder = storage.join(root, RUNS, run)
    published_as = _number_in(storage.join(run_folder, "result.json"), "version")
    # A build writes its result after it publishes, and only then clears its staging files away.
    interrupted = any(re.fullmatch(claims.MARK, name) for name in files) or any(storage.walk(run_folder))
    number = published_as or _number_in(files[MANIFEST].path, "release")
    overtaken = number in entries and entries[number].id != LOST  # another build got the number that it wanted
    finished = bool(published_as) or not (interrupted or overtaken)
    return Unnamed(_started(run), files[MANIFEST].modified, run, number, finished)


def survey(root: str) -> VersionRecord:
    while True:
        numbers, folders = releases.numbers(root), releases.run_ids(root, VERSIONS)
        entries = releases.readable(root, numbers)
        others = sorted({*folders} - {entry.id for entry in entries.values()})
        unnamed = sorted(filter(None, storage.concurrently(root, functools.partial(_unnamed, root, entries), others)))
        pins = releases.pinned(root) if numbers or folders else set()
        if releases.numbers(root) == numbers:  # survey again after a publish, whose folder would look like a stray
            return VersionRecord(root, max(numbers, default=0), entries, pins, unnamed)


def check_end(root: str) -> None:
    """Refuse to publish when the newest entries are lost, since that would give a second version one's number."""
    last = max(releases.numbers(root), default=0)
    newest = releases.readable(root, [last]).get(last) if last else None
    later = releases.run_ids(root, VERSIONS)
    if newest:
        later = [run for run in later if _started(run) >= newest.created and run != newest.id]
    if not later and max(releases.pinned(root), default=0) <= last:
        return
    record = survey(root)
    beyond = any(_built_after(root, stray, newest) if newest else not record.last for stray in record.strays)
    if record.last == last and (record.end > last or beyond):
        raise ShardwrightError(f"The newest release entries of {root} are missing. {releases.remedy(root)}")


def repairs(record: VersionRecord) -> list[Release]:
    """The entries that would make the record whole, in the order in which to write them. No readable one changes."""
    missing = record.missing
    # Of several builds that wanted one number, the one that finished had it.
    by_number = {folder.number: folder for folder in sorted(record.unnamed, key=lambda folder: folder.finished)}
    placed = {number: by_number[number] for number in missing if number in by_number}
    vacant = [number for number in missing if number not in placed]
    rest = [stray for stray in record.strays if stray not in placed.values()]

    # With as many folders as vacant numbers, pair them off in build order, if all versions then run in build order.
    if len(rest) == len(vacant) and all(number <= max([record.last, *placed]) for number in vacant):
        trial = placed | dict(zip(vacant, rest, strict=True))
        built = {n: _started(e.id) for n, e in record.entries.items() if not e.rollback_to and e.id != LOST}
        times = [time for _, time in sorted((built | {n: folder.started for n, folder in trial.items()}).items())]
        if times == sorted(times) and not any(folder.number for folder in rest):
            placed, vacant, rest = trial, [], []

    placed |= dict(enumerate(rest, record.end + 1))
    new = {number: Release(number=number, id=f.id, created=f.started) for number, f in placed.items()}
    new |= {number: Release(number=number, id=LOST, created=releases.now()) for number in vacant}
    current = (record.entries | new).get(record.end)
    if rest and current and current.id != LOST and not _built_after(record.root, rest[-1], current):
        number = max(new) + 1  # older folders got the higher numbers, and must not become current for that
        new[number] = Release(number=number, id=current.id, created=releases.now(), rollback_to=current.number)
    # The highest comes first, so that no reader or build takes an old version for the current one meanwhile.
    return [new[number] for number in sorted(new, reverse=True)]


def mend(root: str, *, dry_run: bool) -> tuple[list[Release], VersionRecord]:
    """The entries that it writes, and the record as it is with them."""
    record = survey(root)
    if not (record.last or record.strays):
        releases.published(root)  # refuses a folder that is no dataset
    needed = repairs(record)
    if not dry_run:
        for release in needed:
            releases.restore(root, release)
    entries = dict(sorted((record.entries | {release.number: release for release in needed}).items()))
    return needed[::-1], VersionRecord(root, max(entries), entries, record.pins, [])
