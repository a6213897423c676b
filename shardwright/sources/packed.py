"""Containers that are really image files in folders: an archive for each class, or an array for each sample."""

import contextlib
import math
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from shardwright.errors import ShardwrightError, dimensions
from shardwright.images.decoding import npy
from shardwright.images.reject import Unreadable
from shardwright.options.source import SourceOptions
from shardwright.sources.doubts import Doubt
from shardwright.sources.files import File, Tree, names
from shardwright.sources.files.archives import is_tar, tar_members
from shardwright.sources.files.array_files import RAW_ENDINGS, ArrayFiles, VectorFiles
from shardwright.sources.files.bundles import Bundle, unpacked_name
from shardwright.sources.formats import Inventory
from shardwright.sources.layouts.split_folders import split_like
from shardwright.sources.layouts.survey import spread

_PEEK = 64  # members
_MOST_BANDS = 16  # on an axis of an array whose image is not square
_ROLE = re.compile(r"(?<![a-z])(labels?|targets?|y|classes)(?![a-z])(?![-_ ]?\d)", re.IGNORECASE)


def as_image_files(inventory: Inventory, options: SourceOptions) -> tuple[Inventory, list[Doubt]] | None:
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
    raw = [file for file in (*claimed, *inventory.unknown) if file.path.lower().endswith(RAW_ENDINGS)]
    if not (asked or all(map(names.named_as_side_file, others))):
        return None
    found = _as_vectors(inventory.tree, arrays, raw, options, asked)
    found = found or (_as_arrays(inventory.tree, arrays, options, asked) if arrays else None)
    if not (found or arrays) and archives and (asked or _are_folders(inventory.tree, archives)):
        found = Bundle(inventory.tree, archives, options.allow_outside), []
    if not found:
        return None
    tree, doubts = found
    images = list(islice((file.path for file in tree.listing() if tree.named_as_image(file.path)), 20))
    seen = replace(inventory, tree=tree, required="folders", images=images, claimed={}, unknown=[])
    return (seen, doubts) if images else None


def stack_doubts(paths: Sequence[str], options: SourceOptions) -> list[Doubt]:
    """For .npy files that are read as stacks: the other reading, where no array of labels speaks against it."""
    if options.format or options.shape or len(paths) < 3 or not all(path.lower().endswith(".npy") for path in paths):
        return []
    text = "Each .npy file is read as a stack of images. If each is one image, give --format folders."
    return [] if _any_labels(paths) else [Doubt(text, ("--format folders",))]


def _any_labels(paths: Iterable[str]) -> bool:
    """Whether one of the files is named as an array of labels is."""
    return any(_ROLE.search(posixpath.basename(path)) for path in paths)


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
    if all((numbers := re.findall(r"\d+", stem)) and int(numbers[-1]) < 100_000 for stem in stems):
        return False
    # Flat archives that are named for splits are shards of unlabelled images.
    if any(map(split_like, stems)) or all(map(names.split_in, stems)) or len(stems) == 1:
        return any(posixpath.dirname(posixpath.normpath(name)) for name in filter(names.named_as_image, members))
    return True


def _as_vectors(
    tree: Tree, arrays: list[File], raw: list[File], options: SourceOptions, asked: bool
) -> tuple[Tree, list[Doubt]] | None:
    """Files of one axis each. Without a flag they must lie in class folders, and none be named as labels are."""
    if options.shape:
        return None
    if asked and len(raw) > len(arrays):
        if not options.dtype:
            raise ShardwrightError(
                f"{tree.path} holds no images, but files such as {raw[0].path}. If each is a vector of raw numbers, "
                "give their type, as in --dtype float32."
            )
        return VectorFiles(tree, options.dtype), []
    in_classes = len(arrays) >= 2 * len({posixpath.dirname(file.path) for file in arrays}) > 2
    if not (asked or (in_classes and not _any_labels(file.path for file in arrays))):
        return None
    shapes = []
    for blob in tree.blobs(spread(arrays, 8)):
        with contextlib.suppress(Unreadable):
            shapes.append(npy.read_header(blob.head(2**14))[0])
    return (VectorFiles(tree, options.dtype), []) if 2 * sum(len(s) == 1 for s in shapes) > len(shapes) else None


def _as_arrays(tree: Tree, files: list[File], options: SourceOptions, asked: bool) -> tuple[Tree, list[Doubt]] | None:
    """An H×W×C array looks like a stack of H gray images, so the shapes and the names have to decide."""
    if options.shape or (not asked and (len(files) < 2 or _any_labels(file.path for file in files))):
        return None
    shapes, tried = [], spread(files, 8)
    for blob in tree.blobs(tried):
        with contextlib.suppress(Unreadable):
            shapes.append(npy.read_layout(blob.head(2**14)).stored)
    if 2 * len(shapes) <= len(tried):
        return None
    folders = {posixpath.dirname(file.path) for file in files}
    in_classes = len(files) >= 2 * len(folders) > 2 and not all(map(split_like, folders))
    axis = _channel_axis(shapes, in_classes or len(files) >= 20)
    if not (axis or asked):
        return None
    (first, _, last), doubts = shapes[0], []
    guessed = axis or ("first" if first < last else "last")
    if not options.channel_axis and (not axis or (axis == "first" and first not in (3, 4))) and 1 not in (first, last):
        stacks = "" if asked else ", or --format numpy if each is a stack of images"
        other = "last" if guessed == "first" else "first"
        text = (
            f"Each .npy file is read as one image, of shape {dimensions(shapes[0])} with its channels {guessed}. Give "
            f"--channel-axis {guessed} if this is right, --channel-axis {other} if it is not{stacks}."
        )
        doubts.append(Doubt(text, ("--channel-axis",) if asked else ("--channel-axis", "--format numpy")))
    return ArrayFiles(tree, options.channel_axis or guessed), doubts


def _channel_axis(shapes: list[tuple[int, ...]], many: bool) -> str | None:
    """Where arrays of these shapes have their channels if each is an image. None if they look more like stacks."""
    first, middle, last = shapes[0]
    same_first, _, same_last = (len(set(sizes)) == 1 for sizes in zip(*shapes, strict=True))
    if same_last and first == middle != last:
        return "last"
    if same_last and last == 1:  # two axes: one gray image, or a stack of flat rows of square ones
        flat_rows = middle >= 256 and any(math.isqrt(middle // bands) ** 2 * bands == middle for bands in (1, 3))
        return "last" if many and not (flat_rows and len({shape[1] for shape in shapes}) == 1) else None
    if same_last and last < min(first, middle) and (last <= 4 or (many and last <= _MOST_BANDS)):
        return "last"
    return "first" if many and same_first and first <= _MOST_BANDS and first < min(middle, last) else None
