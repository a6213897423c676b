"""What lies among the images and is no sample: masks, annotations and archives. None goes without a word."""

import fnmatch
import posixpath
import re
import shlex
from collections.abc import Container, Iterator

from shardwright.errors import ShardwrightError
from shardwright.sources.doubts import Doubt
from shardwright.sources.files import File, names
from shardwright.sources.files.bundles import unpacked_name
from shardwright.sources.layouts.levels import LayoutFinder
from shardwright.sources.layouts.masks import MaskSet, find_masks
from shardwright.sources.layouts.survey import Survey, UnclearLayout, layout_flag, spread

_AS_MASKS = "--format masks to read them as masks"
_MASK_FLAGS = ("--exclude", "--layout", "--format masks")
_HEAD = 2**16  # bytes
_KINDS = {
    "Pascal VOC boxes": re.compile(rb"<annotation[\s>]"),
    "YOLO boxes or polygons": re.compile(rb"\A\s*\d+([ \t]+[-\d.e]+){4}"),
    "COCO annotations": re.compile(
        rb'"(annotations|licenses|categories|images)"\s*:\s*\[\s*\{|"(bbox|segmentation)"\s*:'
    ),
}


def mask_doubts(survey: Survey, given: str | None, classed: bool) -> list[Doubt]:
    """Refuses masks that would become samples, unless the user's --layout has spoken for them."""
    found = find_masks(survey)
    if given is not None:  # a level of classes that holds the folder of masks says that they are a class
        level_at = dict(enumerate(given.split("/")))
        found = [masks for masks in found if "." in masks.glob or level_at.get(masks.glob.count("/")) != "class"]
    if not found:
        return []
    globs = [masks.glob for masks in found]
    rest = Survey(survey.tree, hidden=lambda path: any(fnmatch.fnmatchcase(path, glob) for glob in globs))
    without = survey.exclude_flags(globs) + ("" if given else f" {_layout_of(rest, classed)}")
    problem = _problem(found[0])
    if given is None and any(masks.certain for masks in found):
        raise UnclearLayout(
            f"{survey.tree.path}: {problem}.",
            f"Give {without} for the images alone, {_AS_MASKS}, or {_layout_of(survey, classed, False)} if these files "
            "are samples too.",
            flags=_MASK_FLAGS,
        )
    text = f"{problem}, but they become samples. For the images alone, give {without}"
    return [Doubt(f"{text}.", ("--exclude",)) if given else Doubt(f"{text}, or {_AS_MASKS}.", _MASK_FLAGS)]


def unread_masks(survey: Survey) -> list[Doubt]:
    """For images with a label table, where files without a row are skipped or unlabelled."""
    found = find_masks(survey)
    flags = survey.exclude_flags(masks.glob for masks in found)
    unread = f"Masks are not read beside a table of labels. To leave them out, give {flags}."
    return [Doubt(f"{_problem(found[0])}. {unread}", ("--exclude",))] if found else []


def _problem(masks: MaskSet) -> str:
    return f"{masks.example} looks like the mask of {masks.image}, and so do others"


def _layout_of(survey: Survey, classed: bool, drop_only_class: bool = True) -> str:
    """The flag for the layout that would be recognised, without a level that has only one class, such as images/."""
    finder = LayoutFinder(survey, classed)
    try:
        levels = finder.with_levels(finder.guess_levels()).levels
    except ShardwrightError:
        return layout_flag(["class"] if classed and not drop_only_class else [])
    classes = {name for parent, found in finder.class_folders.items() for name in survey.filled(parent, found, 2)}
    return layout_flag([level for level in levels if level != "class" or len(classes) > 1])


def _kind(survey: Survey, file: File) -> str | None:
    blob = survey.tree.blob(file)
    head = blob.head(_HEAD) if blob else b""
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(head)), None)


def _unread_arrays(survey: Survey, path: str) -> Doubt:
    folder, _, name = path.rpartition("/")
    field = "{name}.npy" if names.named_as_image(names.stem(name)) else "{stem}.npy"
    image = next(
        (f.path for files in survey.sampled_images.values() for f in files if names.stem(f.path) == names.stem(name)),
        path,
    )
    theirs = posixpath.dirname(image)
    if theirs == folder:
        place = ""
    elif folder.endswith(f"/{theirs}"):
        place = folder.removesuffix(theirs) + "{folder}"
    else:
        place = folder
    pattern = shlex.quote(f"array={posixpath.join(place, field)}")
    return Doubt(
        f"{path} and the like are not read. To carry an array beside each image, give --arrays {pattern}. To leave "
        f"them out, give {survey.exclude_flags(['*.npy'])}.",
        ("--arrays", "--exclude"),
    )


def unread_companions(survey: Survey, known: Container[str]) -> Iterator[Doubt]:
    """Warnings of annotations and archives that are not read. `known` are the files that are used or mentioned."""
    stems = {names.stem(file.path) for files in survey.sampled_images.values() for file in files}
    by_ending: dict[str, list[File]] = {}
    for files in survey.sample.values():
        for file in files:
            if file.path not in known and not survey.tree.named_as_image(file.path):
                by_ending.setdefault(posixpath.splitext(file.path)[1], []).append(file)
    found: dict[str, list[str]] = {}  # by kind, examples
    globs: list[str] = []
    for ending, files in by_ending.items():
        # A file for each image, named as that image or as that image with its ending.
        paired = (
            [file for file in files if {names.stem(file.path), names.stem(names.stem(file.path))} & stems]
            if ending
            else []
        )
        if ending == ".npy" and 10 * len(paired) >= min(len(stems), 100) > 0:
            yield _unread_arrays(survey, paired[0].path)
        elif paired and 10 * len(paired) >= min(len(stems), 100) and survey.tree.describe(paired[:1])[0].fate:
            kind = next(filter(None, (_kind(survey, file) for file in spread(paired, 3))), "notes on the images")
            found.setdefault(kind, []).append(f"{paired[0].path} and the like")
            globs.append(f"*{ending}")
        elif ending.lower() in (".json", ".xml"):
            for file in spread(files, 6):
                if kind_found := _kind(survey, file):
                    found.setdefault(kind_found, []).append(file.path)
                    globs.append(f"*{ending}" if len(files) > 3 else file.path)
    if found:
        what = "; ".join(f"{names.some(paths, 2)} ({kind})" for kind, paths in found.items())
        yield Doubt(
            f"Annotations are not read: {what}. The dataset has the images without them. If that "
            f"is meant, give {survey.exclude_flags(globs)}.",
            ("--exclude",),
        )
    archives = [file.path for files in by_ending.values() for file in files if names.named_as_archive(file.path)]
    if archives:
        yield Doubt(
            f"The archives among the images are not read: {names.some(archives)}. Unpack what belongs to the dataset, "
            f"or give {survey.exclude_flags('*' + path.removeprefix(unpacked_name(path)) for path in archives)}.",
            ("--exclude",),
        )
