"""Containers that are really image files in folders: an archive for each class, or an array for each sample."""

import contextlib
import math
import posixpath
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from shardwright.errors import ShardwrightError, dimensions
from shardwright.images.decoding import npy
from shardwright.images.reject import Unreadable
from shardwright.sources.files import File, Tree, names
from shardwright.sources.files.archives import is_tar, tar_members
from shardwright.sources.files.array_files import RAW_ENDINGS, ArrayFiles, VectorFiles
from shardwright.sources.files.bundles import Bundle, unpacked_name
from shardwright.sources.matching import split_names
from shardwright.sources.questions import choice
from shardwright.sources.recognition.look import Look

_PEEK = 64  # members
_MOST_BANDS = 16  # on an axis of an array whose image is not square
_ROLE = re.compile(r"(?<![a-z])(labels?|targets?|y|classes)(?![a-z])(?![-_ ]?\d)", re.IGNORECASE)


def recognise(look: Look) -> None:
    """Decides `inputs`, and has the look see the source's files as such."""
    inventory, tree = look.inventory, look.tree
    archives = [file for file in inventory.others() if names.named_as_archive(file.path)]
    if not (look.reading.inputs or inventory.images) and (guessed := _guess(look, archives)):
        look.put(inputs=guessed)
    if look.reading.inputs == "arrays":
        tree = ArrayFiles(tree, look.reading.channel_axis or _axis_of_images(look))
    elif look.reading.inputs == "vectors":
        tree = VectorFiles(tree, look.reading.dtype)
    elif look.reading.inputs == "archives":
        tree = Bundle(tree, archives, look.reading.allow_outside)
    else:
        return
    images = list(islice((file.path for file in tree.listing() if tree.named_as_image(file.path)), 20))
    look.inventory = replace(inventory, tree=tree, required="folders", images=images, claimed={}, unknown=[])


def _arrays(look: Look) -> list[File]:
    return [file for file in look.inventory.others() if file.path.lower().endswith(".npy")]


def _guess(look: Look, archives: list[File]) -> str | None:
    inventory, options, arrays = look.inventory, look.options, _arrays(look)
    asked = bool(options.format or options.labels or options.label_pattern or options.layout)
    if inventory.required not in (None, "folders") or options.files or options.image_column:
        return None
    claimed = {file.path for files in inventory.claimed.values() for file in files}
    others = claimed - {file.path for file in (*archives, *arrays)}
    if not asked and (options.label_column or not all(map(names.named_as_side_file, others))):
        return None
    raw = [file for file in inventory.others() if file.path.lower().endswith(RAW_ENDINGS)]
    if asked and len(raw) > len(arrays) and not options.shape:
        if not options.dtype:
            raise ShardwrightError(
                f"{look.tree.path} holds no images, but files such as {raw[0].path}. If each is a vector of raw "
                "numbers, give their type, as in --dtype float32."
            )
        return "vectors"
    if arrays:
        return None if options.shape else _arrays_as(look, arrays, asked)
    stems = [posixpath.basename(unpacked_name(file.path)) for file in archives]
    are_counted = not asked and len(stems) > 1 and all(re.fullmatch(r"\d|[1-9]\d+", stem) for stem in stems)
    if are_counted and (members := _first_members(look.tree, archives)) and not _has_partners(members):
        look.stop(
            f"{names.some(file.path for file in archives)} hold only images, and may be classes or shards.",
            choice("Each is a class", format="folders"),
            choice("They are shards of unlabelled images", format="webdataset"),
        )
    return "archives" if archives and (asked or _are_folders(look.tree, archives)) else None


def _any_labels(paths: Iterable[str]) -> bool:
    """Whether one of the files is named as an array of labels is."""
    return any(_ROLE.search(posixpath.basename(path)) for path in paths)


def _first_members(tree: Tree, archives: list[File]) -> list[str] | None:
    """The names of some in the first archive. None if that is no tar."""
    (first,) = tree.blobs([min(archives, key=lambda file: file.path)])
    if not is_tar(first := first.unpacked()):
        return None
    return [info.name for info, _ in islice(tar_members(first), _PEEK) if not names.is_clutter(info.name)]


def _has_partners(members: Iterable[str]) -> bool:
    """Whether another file shares an image's name, as its label does in a WebDataset."""
    keys = {(names.name(member).partition(".")[0], names.named_as_image(member)) for member in members}
    return any((key, False) in keys for key, is_image in keys if is_image)


def _are_folders(tree: Tree, archives: list[File]) -> bool:
    """Whether archives stand for folders. WebDataset shards are numbered, or have a label beside each image."""
    stems = [posixpath.basename(unpacked_name(file.path)) for file in archives]
    if (members := _first_members(tree, archives)) is None:
        return min(file.path for file in archives).lower().endswith(".zip")
    if _has_partners(members):
        return False
    # A WordNet id such as n01440764 is too large to count shards.
    if all((numbers := re.findall(r"\d+", stem)) and int(numbers[-1]) < 100_000 for stem in stems):
        return False
    # Flat archives that are named for splits are shards of unlabelled images.
    if any(map(split_names.is_bare, stems)) or all(map(split_names.usual, stems)) or len(stems) == 1:
        return any(posixpath.dirname(posixpath.normpath(name)) for name in filter(names.named_as_image, members))
    return True


def _shapes(look: Look, files: list[File], of_images: bool) -> list[tuple[int, ...]]:
    shapes = []
    for blob in look.tree.blobs(names.spread(files, 8)):
        with contextlib.suppress(Unreadable):
            head = blob.head(2**14)
            shapes.append(npy.read_layout(head).stored if of_images else npy.read_header(head)[0])
    return shapes


def _in_classes(files: list[File]) -> bool:
    folders = {names.folder(file.path) for file in files}
    return len(files) >= 2 * len(folders) > 2 and not all(split_names.is_bare(names.name(own)) for own in folders)


def _arrays_as(look: Look, files: list[File], asked: bool) -> str | None:
    """An H×W×C array looks like a stack of H gray images, so the shapes and the names have to decide."""
    if not asked and (len(files) < 2 or _any_labels(file.path for file in files)):
        return None
    every, shapes = _shapes(look, files, of_images=False), _shapes(look, files, of_images=True)
    if (asked or _in_classes(files)) and 2 * sum(len(shape) == 1 for shape in every) > len(every):
        return "vectors"
    if 2 * len(shapes) <= min(len(files), 8):
        return None
    if asked or _channel_axis(shapes, _in_classes(files) or len(files) >= 20):
        return "arrays"
    if len(files) > 2 and not all(map(split_names.usual, (file.path for file in files))):
        look.stop(
            f"Each .npy file, such as {files[0].path} of {dimensions(every[0])}, may be one image or a stack of them.",
            choice("Each is a stack of images", format="numpy"),
            choice("Each is one image", format="folders"),
        )
    return None


def _axis_of_images(look: Look) -> str:
    shapes = _shapes(look, files := _arrays(look), of_images=True) or [(1, 1, 1)]
    (first, _, last), axis = shapes[0], _channel_axis(shapes, _in_classes(files) or len(files) >= 20)
    if (not axis or (axis == "first" and first not in (3, 4))) and 1 not in (first, last):
        choices = [choice(f"{first} channels", channel_axis="first"), choice(f"{last} channels", channel_axis="last")]
        text = (
            f"Each .npy file is one image, and the shape {dimensions(shapes[0])} does not show where its channels are."
        )
        look.ask(text, *(choices if first < last else choices[::-1]))
    look.take(channel_axis=axis or ("first" if first < last else "last"))
    return str(look.reading.channel_axis)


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
