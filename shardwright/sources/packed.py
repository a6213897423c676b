"""Containers that are really image files in folders: an archive for each class, or an .npy file for each image."""

import contextlib
import posixpath
import re
from dataclasses import replace
from itertools import islice

from shardwright.images import npy
from shardwright.images.reject import Unreadable
from shardwright.options.source import SourceOptions
from shardwright.sources.files import File, Tree, names
from shardwright.sources.files.archives import is_tar, tar_members
from shardwright.sources.files.array_files import ArrayFiles
from shardwright.sources.files.bundles import Bundle, unpacked_name
from shardwright.sources.formats import Inventory
from shardwright.sources.layouts.split_folders import split_like
from shardwright.sources.layouts.survey import spread

_PEEK = 64  # members
_MOST_BANDS = 16  # on an axis of an array whose image is not square
_ROLE = re.compile(r"(?<![a-z])(labels?|targets?|y|classes)(?![a-z])(?![-_ ]?\d)", re.IGNORECASE)


def as_image_files(inventory: Inventory, options: SourceOptions) -> tuple[Inventory, list[str]] | None:
    """The inventory seen as one of image files, and the doubts about that, where it is the better reading."""
    if inventory.images or inventory.required not in (None, "folders") or options.files or options.image_column:
        return None
    asked = bool(options.format or options.labels or options.label_pattern or options.layout)
    if options.label_column and not asked:
        return None
    claimed = list({file.path: file for files in inventory.claimed.values() for file in files}.values())
    archives = [file for file in (*claimed, *inventory.unknown) if names.named_as_archive(file.path)]
    arrays = [file for file in claimed if file.path.lower().endswith(".npy")]
    others = {file.path for file in claimed} - {file.path for file in (*archives, *arrays)}
    if others and not asked:
        return None
    found = _as_arrays(inventory.tree, arrays, options, asked) if arrays else None
    if not arrays and archives and (asked or _are_folders(inventory.tree, archives)):
        found = Bundle(inventory.tree, archives, options.allow_outside), []
    if not found:
        return None
    tree, doubts = found
    images = list(islice((file.path for file in tree.listing() if tree.named_as_image(file.path)), 20))
    seen = replace(inventory, tree=tree, required="folders", images=images, claimed={}, unknown=[])
    return (seen, doubts) if images else None


def _are_folders(tree: Tree, archives: list[File]) -> bool:
    """Whether archives stand for folders. WebDataset shards are numbered, or have a label beside each image."""
    stems = [posixpath.basename(unpacked_name(file.path)) for file in archives]
    (first,) = tree.blobs([min(archives, key=lambda file: file.path)])
    if not is_tar(first := first.unpacked()):
        return first.path.lower().endswith(".zip")
    members = [info.name for info, _ in islice(tar_members(first), _PEEK) if not names.is_clutter(info.name)]
    images = {
        posixpath.splitext(name)[0].rpartition("/")[2].partition(".")[0]
        for name in filter(names.named_as_image, members)
    }
    if any(name.rpartition("/")[2].partition(".")[0] in images for name in members if not names.named_as_image(name)):
        return False
    # A WordNet id such as n01440764 is too large to count shards.
    if all((number := re.search(r"\d+", stem[::-1])) and int(number[0][::-1]) < 100_000 for stem in stems):
        return False
    if all(map(split_like, stems)) or len(stems) == 1:  # flat ones are shards of unlabelled images
        return any(posixpath.dirname(posixpath.normpath(name)) for name in filter(names.named_as_image, members))
    return True


def _as_arrays(tree: Tree, files: list[File], options: SourceOptions, asked: bool) -> tuple[Tree, list[str]] | None:
    """An H×W×C array looks like a stack of H gray images, so the shapes and the names have to decide."""
    if options.shape or (
        not asked and (len(files) < 2 or any(_ROLE.search(posixpath.basename(f.path)) for f in files))
    ):
        return None
    shapes, tried = [], spread(files, 8)
    for blob in tree.blobs(tried):
        with contextlib.suppress(Unreadable):
            shapes.append(npy.read_layout(blob.head(2**14)).stored)
    if 2 * len(shapes) <= len(tried):
        return None
    folders = {posixpath.dirname(file.path) for file in files}
    shape = shapes[0]
    if shape[2] == 1:  # a few long tables are stacks of flat rows, which need --shape
        plausible = len(files) >= 2 * len(folders) and all(max(found) <= 8 * min(found[:2]) for found in shapes)
        return (
            (ArrayFiles(tree, "last"), [])
            if asked or (plausible and len(files) > 3) or (len(files) > 1 and shape[0] == shape[1])
            else None
        )
    first, middle, last = shape
    constant = [len({found[axis] for found in shapes}) == 1 for axis in (0, 2)]
    could_be_last = constant[1] and last != middle and (last <= _MOST_BANDS or first == middle)
    could_be_first = constant[0] and first != middle and first <= _MOST_BANDS
    # A few short stacks look like images with their channels first, unless class folders hold several each.
    in_classes = len(folders) > 1 and len(files) >= 2 * len(folders) and not any(map(split_like, folders))
    if could_be_last and last not in (1, 3, 4) and first != middle and not in_classes:
        could_be_last = first > _MOST_BANDS < middle
    if not (asked or could_be_last or (could_be_first and (in_classes or (first in (1, 3, 4) and len(files) >= 20)))):
        return None
    channels_first = options.channel_axis == "first" if options.channel_axis else not could_be_last and first < last
    doubts = []
    if not options.channel_axis and (could_be_first or not could_be_last) and (first not in (1, 3, 4) or could_be_last):
        taken, other = ("first", "last") if channels_first else ("last", "first")
        doubts.append(
            f"Each .npy file is read as one image, of shape {shape} with its channels {taken}. Give "
            f"--channel-axis {taken} if this is right, --channel-axis {other} if it is not, or --format numpy if each "
            "is a stack of images."
        )
    return ArrayFiles(tree, "first" if channels_first else "last"), doubts
