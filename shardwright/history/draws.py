"""Which versions hold splits that the current one does not know.

A draw lasts from a first build or a --resplit until the next --resplit. Each build takes over what the earlier versions
of its draw knew, so only a rollback, or a version written without a memory, leaves anything to look for.
"""

from dataclasses import dataclass

from shardwright.errors import ShardwrightError
from shardwright.format import releases
from shardwright.format.manifest import Manifest
from shardwright.format.splits import TRAIN
from shardwright.history.versions import contents

_DIVISION = ("split", "split_by", "group_by", "group_column")
_LOOKS_SINCE = 3  # the format version


@dataclass(frozen=True)
class Past:
    draw: str | None = None
    others: tuple[tuple[int, str], ...] = ()  # the number and id of each version to learn from, newest first
    rows: int = 0  # in their indexes and memories
    exposed: bool = False  # `prune` may remove some of them, so the next build should take them over
    matters: bool = False  # --split divides, or the draw has held an image out. Otherwise nothing is remembered
    built: int = 0  # the release that built the current version. A rollback has abandoned any later one
    divided: tuple[str, ...] = ()  # the splits that this run's --split names
    reopened: tuple[str, ...] = ()  # those that it divides anew
    by_class: bool = False

    @property
    def newest(self) -> int:
        """The release that built the draw's newest version, abandoned or not."""
        return max([self.built, *(number for number, _ in self.others)])


def _has_splits(manifest: Manifest) -> bool:
    return bool(manifest.splits.keys() - {TRAIN} or manifest.memory or manifest.recipe.get("split"))


def past(root: str, number: int, current: Manifest, divides: bool = False, looks: bool = False) -> Past:
    """What a build has to know besides `current`, the version of release `number`. It `divides` under --split.

    With `looks`, also the versions in whose shards it may see images that an older memory knows only by their hashes.
    """

    def has_all(manifest: Manifest) -> bool:
        return bool(manifest.draw) and not (looks and manifest.format_version < _LOOKS_SINCE)

    matters = divides or _has_splits(current)
    if has_all(current) and releases.read(root, number).rollback_to is None:
        return Past(current.draw, matters=matters, built=number)
    draws, built = _line(root, number)
    draw, found = current.draw or draws[number], []
    own = next((at for at, manifest in built.items() if manifest.id == current.id), number)
    for at, manifest in reversed(built.items()):
        # Where no draw is recorded, the version that began it may be pruned, so the options have to agree too.
        recorded = manifest.draw and (current.draw or at > own)
        if draws[at] != draw or not (recorded or _divided_alike(manifest, current)):
            continue
        if manifest.id != current.id and _has_splits(manifest):
            found.append((at, manifest))
        files = {*manifest.index, *manifest.memory}
        if has_all(manifest) and files <= contents(releases.version_folder(root, manifest.id)).keys():
            break
    return Past(
        draw,
        tuple((at, manifest.id) for at, manifest in found),
        sum(sum(manifest.fates.values()) + manifest.remembered for _, manifest in found),
        any(manifest.draw is None for _, manifest in found),
        matters or bool(found),
        own,
    )


def _divided_alike(one: Manifest, other: Manifest) -> bool:
    if one.recipe.get("split") is None and other.recipe.get("split") is None:
        return True
    return one.pooled == other.pooled and all(one.recipe.get(name) == other.recipe.get(name) for name in _DIVISION)


def _line(root: str, last: int) -> tuple[dict[int, str], dict[int, Manifest]]:
    """The draw of each release, and the manifests that are left, by the release that built them."""
    draws: dict[int, str] = {}
    built, draw = {}, "first"
    for number in (number for number in releases.numbers(root) if number <= last):
        try:
            release = releases.read(root, number)
            if release.rollback_to:
                draw = draws.get(release.rollback_to, draw)
            else:
                manifest = built[number] = Manifest.read(releases.version_folder(root, release.id))
                draw = manifest.draw or (manifest.id if manifest.recipe.get("resplit") else draw)
        except ShardwrightError:
            pass  # a pruned or damaged version has no splits to learn from
        draws[number] = draw
    return draws, built


def keepers(root: str) -> list[str]:
    """The ids of the versions whose splits the next build must still take over, as after a rollback."""
    try:
        release = releases.current(root)
        if release is None:
            return []
        others = past(root, release.number, Manifest.read(releases.version_folder(root, release.id))).others
        return [
            version
            for number, version in others
            if number > (release.rollback_to or release.number)
            or Manifest.read(releases.version_folder(root, version)).draw
        ]
    except ShardwrightError:
        return []  # no build can start from this release either
