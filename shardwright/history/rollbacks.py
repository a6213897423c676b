"""What each rollback abandoned, so that no later build brings it back unasked or gives its label ids to other classes.

It is written beside the releases when the rollback is made, since `prune` may remove the abandoned version.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format import indexes, releases, rows, states
from shardwright.format.document import Document
from shardwright.format.manifest import Manifest
from shardwright.format.version import Version
from shardwright.options.recipe import Recipe, flag, typed
from shardwright.options.validation import CheckOptions

FOLDER = "rollbacks"


class Abandoned(Document):
    """`NAME.json`. Beside it `NAME.parquet` has the `states.SCHEMA` of each image that the rollback changed."""

    version: int
    task: str = ""
    classes: list[str] = []  # every label id that had been given out
    options: dict[str, Any] = {}  # those that differ from the restored version's
    preparation: str | None = None  # if it differs
    images: int = 0  # that differ
    earlier: list[str] = []  # the rollbacks that were in force for the abandoned version


@dataclass(frozen=True)
class InForce:
    """The rollbacks that nobody has overruled with --accept rollback."""

    names: tuple[str, ...] = ()
    reserved: tuple[str, ...] = ()  # the classes that have had the ids after the current version's last


def _path(root: str, name: str, ending: str) -> str:
    return storage.join(root, FOLDER, f"{name}.{ending}")


def _name(release: releases.Release) -> str:
    """With the id, since two rollbacks may race for one number."""
    return f"{release.number:06d}-{release.id}"


def read(root: str, name: str) -> Abandoned:
    with _needed(_path(root, name, "json")) as path:
        return Abandoned.model_validate_json(storage.read(path))


def read_images(root: str, name: str) -> pa.Table:
    with _needed(_path(root, name, "parquet")) as path:
        return rows.read_parquet(path, schema=states.SCHEMA)


@contextlib.contextmanager
def _needed(path: str) -> Iterator[str]:
    try:
        yield path
    except (FileNotFoundError, ValueError) as error:
        raise ShardwrightError(
            f"{path} is missing or damaged, and it says what a rollback abandoned. Restore it, or check the source "
            "and build with --accept rollback."
        ) from error


def record(root: str, release: releases.Release) -> None:
    """Notes what this rollback abandons, as far as that can still be read: damage is a reason to roll back."""
    abandoned, images = Abandoned(version=release.number - 1), states.SCHEMA.empty_table()
    with contextlib.suppress(ShardwrightError, FileNotFoundError, ValueError):
        left, restored = Version.open(root, release.number - 1), Version.open(root, release.rollback_to)
        abandoned = _described(left, restored.manifest)
        images = _changed(_states(left), _states(restored))
        abandoned = abandoned.model_copy(update={"images": len(images)})
    rows.write_parquet(_path(root, _name(release), "parquet"), images)
    storage.write(_path(root, _name(release), "json"), abandoned.model_dump_json(indent=1).encode())


def _described(left: Version, restored: Manifest) -> Abandoned:
    manifest = left.manifest
    was, now = manifest.recipe, restored.recipe
    decisive = (was.keys() & now.keys()) - {*CheckOptions.model_fields, "keep_shards"}
    return Abandoned(
        version=left.number,
        task=manifest.task,
        classes=[*manifest.classes, *manifest.reserved_classes],
        options={name: was[name] for name in sorted(decisive) if was[name] != now[name]},
        preparation=manifest.preparation if manifest.preparation != restored.preparation else None,
        earlier=manifest.rollbacks,
    )


def _states(version: Version) -> pa.Table:
    tables = (indexes.read(path, states.COLUMNS) for path in version.index_files())
    return states.summed(pa.concat_tables([states.of_rows(states.usable(table)) for table in tables]))


def _changed(left: pa.Table, restored: pa.Table) -> pa.Table:
    contents = pc.unique(pa.chunked_array([*left["content"].chunks, *restored["content"].chunks], pa.uint64()))
    was, now = (states.of_contents(contents, table) for table in (left, restored))
    return was.filter(pc.not_equal(was["named"], now["named"]))


def in_force(version: Version, recipe: Recipe) -> InForce:
    """For a build on this version: the rollbacks that it was built under, and those made since the last build."""
    root, manifest, accepted = version.root, version.manifest, "rollback" in recipe.accept
    names, classes = {*manifest.rollbacks}, [*manifest.classes, *manifest.reserved_classes]
    for release in _since_last_build(root, version.number):
        if not storage.stat(_path(root, _name(release), "json")):  # made by a Shardwright that kept no record
            if recipe.dry_run:
                continue
            record(root, release)
        try:
            abandoned = read(root, _name(release))
        except ShardwrightError:
            if accepted:
                continue
            raise
        names |= {_name(release), *abandoned.earlier}
        if abandoned.task == manifest.task:
            for name in abandoned.classes[len(classes) :]:
                classes.append(f"{name} (label {len(classes)})" if name in classes else name)
    return InForce(() if accepted else tuple(sorted(names)), tuple(classes[len(manifest.classes) :]))


def brought_back(root: str, old: Manifest, new: Manifest) -> list[str]:
    """How the new version's recipe would change to an abandoned one, as clauses for a message."""
    before, now, clauses = old.recipe, new.recipe, []
    shaping = (*states.OPTIONS, *(states.SPATIAL_OPTIONS if new.is_spatial else ()))
    reshaped = [name for name in shaping if before[name] != now[name]]
    for abandoned in (read(root, name) for name in new.rollbacks):
        options = {name: value for name, value in abandoned.options.items() if before[name] != value == now[name]}
        clauses += [f"{flag(name)} is {typed(name, value)} again" for name, value in options.items()]
        if reshaped and abandoned.images and not options:
            clauses.append(f"under another {flag(reshaped[0])}, its labels cannot be told from mended ones")
        if not options and old.preparation != abandoned.preparation == new.preparation:
            clauses.append(f"the images are prepared by the code or the libraries of version {abandoned.version}")
    return list(dict.fromkeys(clauses))


def _since_last_build(root: str, number: int) -> Iterator[releases.Release]:
    while (release := releases.readable(root, [number]).get(number)) and release.rollback_to:
        yield release
        number -= 1
