"""Opening a large source of image files in the graph, where a launcher would have neither the time nor the memory.

Workers share the listing, in rounds, and store it in pieces. Then one of them opens the source just as the driver opens
any other, with the stored listing in place of the store's. So every message and doubt is the same.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.options.recipe import Recipe
from shardwright.sources.base import Source
from shardwright.sources.files import Folder
from shardwright.sources.files.key_ranges import KeyRange
from shardwright.sources.files.listed import Listed, ListedFolder, Piece
from shardwright.sources.files.subtrees import Subtrees, is_tangled
from shardwright.sources.layouts.images import LabelledByPath
from shardwright.sources.unopened import Unopened
from shardwright.stages.plan.drafting import PlanSettings
from shardwright.stages.run import stored_source
from shardwright.stages.run.output import Output
from shardwright.stages.run.stored_source import Stored
from shardwright.stages.scan.selection import Selection
from shardwright.stages.start.settings import Settings, settings

PIECE_FILES = 8192  # stored together, and later scanned by one worker
SHARE_PIECES = 4  # that a worker lists before it hands the rest on: about three seconds in a bucket
ROUNDS = 5  # each cuts what is left about tenfold, but the last, which lists all of it

Share = KeyRange | Subtrees


class Opened(NamedTuple):
    source: Source
    selection: Selection
    plan: PlanSettings
    parts: list[Stored]


class Opener(NamedTuple):
    """What a worker needs to make the settings that depend on the source."""

    source: Unopened
    recipe: Recipe
    build: Settings  # the launcher's


def opener(source: Source, recipe: Recipe, build: Settings) -> Opener | None:
    if not isinstance(source, Unopened):
        return None
    if recipe.classes:  # which need not lie where workers can read it
        copy = stored_source.store_bytes(storage.read(recipe.classes), build.output)
        recipe = recipe.model_copy(update={"classes": copy.path})
    return Opener(source, recipe, build)


def whole(_: object, folder: Folder | None) -> Iterator[Share]:
    """The first share. An archive has none: its directory is one worker's to read."""
    if folder:
        yield KeyRange() if storage.is_remote(folder.path) else Subtrees.whole(folder)


def list_share(share: Share | Piece, tree: Folder, output: Output, last: bool) -> Iterator[Share | Piece]:
    """One round. The pieces of earlier ones pass through."""
    for found in [share] if isinstance(share, Piece) else share.list(tree, PIECE_FILES, None if last else SHARE_PIECES):
        yield (
            Piece.of(found, functools.partial(stored_source.store, output=output))
            if isinstance(found, Listed)
            else found
        )


def _with_listing(folder: Folder | None, pieces: list[Piece]) -> Folder | None:
    """Where a folder on a disk has two names, the order of the whole listing decides, and this worker makes it."""
    targets = (target for piece in pieces for target in piece.listed.targets)
    if folder is None or any(piece.listed.tangled for piece in pieces) or is_tangled(targets):
        return folder
    return ListedFolder(folder, pieces)


def open_listed(pieces: Iterable[Piece], opener: Opener) -> Opened:
    launched, output = opener.build, opener.build.output
    source = opener.source.open(_with_listing(opener.source.folder, list(pieces)))
    build = settings(source, opener.recipe, output, launched.previous, launched.corrections)
    if opener.recipe.dedupe and opener.recipe.split and build.plan.grouped != launched.plan.grouped:
        has, flag = ("has a", "NAME") if build.plan.grouped else ("has no", "none")
        raise ShardwrightError(
            f"The label table {has} column of groups, which a first look did not show, and that decides when "
            f"--dedupe runs. Give --group-column {flag}."
        )
    plan = dataclasses.replace(build.plan, known=launched.plan.known | {"features": build.plan.known["features"]})
    parts: list[Any]
    if isinstance(source, LabelledByPath) and isinstance(source.tree, ListedFolder):
        parts = [piece.load for piece in source.tree.pieces]
    else:
        items = itertools.chain.from_iterable(source.parts())
        parts = [stored_source.store(part, output) for part in opener.source.in_parts(items, PIECE_FILES)]
    assert build.preparer.source is not None
    return Opened(build.preparer.source, build.selection, plan, parts)
