"""Whether a source has masks, where they lie, and whether that is plain enough to read them unasked."""

import contextlib
import glob
import re
from functools import partial

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.options.source import SourceOptions
from shardwright.sources.annotations.evidence import AnnotatedFormat, Sighting
from shardwright.sources.annotations.masks import pairs, tables
from shardwright.sources.annotations.masks.class_table import read_class_table
from shardwright.sources.annotations.masks.source import MaskedImages, MaskPlace
from shardwright.sources.annotations.splits import folder_splits
from shardwright.sources.files import Blob, Folder, Tree
from shardwright.sources.files.archives import open_archive
from shardwright.sources.layouts.masks import MaskSet, find_masks
from shardwright.sources.layouts.survey import Survey

_NO_CLASS = re.compile(r"(?i)train(ing)?|val(id(ation)?)?|test(ing)?|im(age|g)s?|[^a-z\d]")


def _general(found: MaskSet) -> str:
    """A glob that also matches the like of what the sample had, as patient_07_masks for patient_01_masks."""
    if not found.folder:
        return found.glob
    above, slash, name = found.glob.rpartition("/")
    return above + slash + re.sub(r"\d+", "[0-9]*", glob.escape(name))


def _given(tree: Tree, masks: str, allow_outside: bool) -> tuple[str, Tree | None]:
    """What --masks means: a glob under the source, or a folder or archive of its own."""
    if masks.startswith(f"{tree.path}/"):
        return glob.escape(masks.removeprefix(f"{tree.path}/")), None
    if not (masks.startswith("/") or storage.is_remote(masks)):
        return masks.replace("\\", "/").removeprefix("./").rstrip("/"), None
    if entry := storage.stat(masks):
        if archive := open_archive(Blob.of(entry, storage.name(masks)), allow_outside):
            return "", archive
        raise ShardwrightError(f"--masks: {masks} is neither a folder nor a zip or tar archive.")
    if f"{tree.path}/".startswith(f"{masks}/"):
        raise ShardwrightError(f"--masks: {masks} holds the source itself. Give the folder that has only the masks.")
    if not any(storage.children(masks)):
        raise ShardwrightError(f"--masks: there is no folder {masks}, or it is empty. Check the path.")
    return "", Folder(masks)


def _has_classes(survey: Survey, globs: list[str]) -> bool:
    """Whether the images that have masks lie in several folders, which may then be meant as classes."""
    paths = [file.path for files in survey.sampled_images.values() for file in files]
    masks = pairs.roles(paths, globs)
    folders = {path.rpartition("/")[0] for path in paths if path not in masks}
    kinds: dict[str | None, set[str]] = {}
    for folder, split in folder_splits(folders).items():
        kinds.setdefault(split, set()).add(_NO_CLASS.sub("", folder))
    return any(len(found) > 1 for found in kinds.values())


def _gives_colours(tree: Tree, options: SourceOptions) -> bool:
    with contextlib.suppress(ShardwrightError):
        blob = tables.given_table(tree, options.labels)
        return not tables.is_about_images(blob) and bool(read_class_table(blob).colours)
    return False


def _find(survey: Survey, options: SourceOptions) -> Sighting | None:
    tree = survey.tree
    if "class" in (options.layout or ""):
        if options.format or options.masks:
            raise ShardwrightError(f"--layout {options.layout}: the masks give the classes. Write * in place of class.")
        return None
    asked, kept = bool(options.format or options.masks or options.mask_255), tree.context.task == FORMAT.task
    if options.masks:
        given, apart = _given(tree, options.masks, options.allow_outside)
        others = [_general(found) for found in find_masks(survey, by_names=True)]
        place = MaskPlace([] if apart else [given], others, apart)
        return Sighting(options.masks, partial(MaskedImages, tree, place, options))
    known = tree.context.kept_reading.get("globs", []) if asked or kept else []
    # A rebuild opens no file to tell what it already knows.
    found = find_masks(survey, by_names=bool(known)) or (find_masks(survey, by_names=True) if asked else [])
    if not (globs := list(dict.fromkeys([*known, *map(_general, found)]))):
        return None
    plain = asked or (any(masks.certain for masks in found) and not (options.layout or _has_classes(survey, globs)))
    plain = plain and (asked or not options.labels or _gives_colours(tree, options))
    return Sighting(
        found[0].example if found else globs[0], partial(MaskedImages, tree, MaskPlace(globs), options), plain
    )


FORMAT = AnnotatedFormat(
    "masks",
    "",
    "masks",
    _find,
    "masks that are named after its images. If they lie elsewhere, or in a folder of another name, give --masks FOLDER",
    ("masks", "mask_255", "labels", "layout"),
)
