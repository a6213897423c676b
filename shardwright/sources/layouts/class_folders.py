"""Doubts about the folders that are taken as classes: what else their names and their insides suggest."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from shardwright.sources.doubts import Doubt, lookalikes
from shardwright.sources.files import names
from shardwright.sources.layouts.split_folders import is_split, split_like
from shardwright.sources.layouts.survey import Survey, UnclearLayout, layout_flag, slashed, spread

ClassFolders = Mapping[str, Sequence[str]]  # their names, by the folder that holds them

_NO_CLASS = re.compile(
    r"(no|not|un|without)[-_ ]?(label(l?ed|s)?|class(ified)?|sorted|annotated)([-_ ]?(data|images))?"
    r"|(jpeg)?images?|imgs?|thumbnails|thumbs|previews",
    re.IGNORECASE,
)
_BATCH = re.compile(r"(.*[-_ ])?(batch|chunk|shard|images?|imgs?)[-_ ]?\d+", re.IGNORECASE)
_PERHAPS_BATCH = re.compile(r"(.*[-_ ])?(part|fold(er)?|vol(ume)?|(sub)?set|data|dir)[-_ ]?\d+", re.IGNORECASE)


def class_doubts(survey: Survey, levels: Sequence[str], folders: ClassFolders, guessed: bool) -> list[Doubt]:
    """Warnings. A --layout that the user gave answers every doubt but that of classes with one name."""
    if not folders:
        return []
    wanted = {parent: survey.wanted(parent) for parent in folders}
    doubts = list(_namesakes(survey, levels, wanted))
    if guessed:
        doubts += [*_batches(survey, levels, wanted)] or _deeper_levels(survey, levels, wanted)
        doubts += _no_classes(survey, levels, wanted)
    return doubts + lookalikes({unicodedata.normalize("NFC", name) for found in folders.values() for name in found})


def _spelt_out(levels: Sequence[str], folders: ClassFolders) -> tuple[str, ...]:
    """The levels above the classes, with a * for the wrapper that the splits may have, as in train/train/."""
    depth = max(parent.count("/") for parent in folders)
    return (*levels[:-1], *["*"] * (depth - len(levels) + 1))


def _namesakes(survey: Survey, levels: Sequence[str], folders: ClassFolders) -> Iterator[Doubt]:
    """Folders of one name under different parents become one class where the parents' level is a *."""
    first: dict[tuple[str, ...], str] = {}
    for parent, found in folders.items() if "*" in levels else ():
        steps = list(zip(levels, parent.split("/")[:-1], strict=False))
        meant = tuple(step for level, step in steps if level != "*")
        for name in found:
            other = first.setdefault((*meant, name), parent)
            if other != parent and survey.filled(parent, [name], 1):
                pairs = zip(levels, parent.split("/"), other.split("/"), strict=False)
                apart = [("class" if ours != theirs else level) for level, ours, theirs in pairs]
                if "split" not in levels and (splits := [*filter(is_split, parent.split("/"))]):
                    apart[parent.split("/").index(splits[0])] = "split"
                yield Doubt(
                    f"{name} has two parents, and {other}{name}/ and {parent}{name}/ are taken as one class. To keep "
                    f"such folders apart, give {layout_flag([*apart, *levels[len(apart) :]])}.",
                    ("--layout",),
                )
                return


def _subfolders(survey: Survey, folders: ClassFolders, least: int) -> tuple[str, list[str]] | None:
    """A class folder that holds at least so many folders of images, and the first of those."""
    for parent, found in folders.items():
        for folder in (f"{parent}{name}/" for name in spread(found, 6)):
            if len(inner := survey.wanted(folder)) >= least and len(filled := survey.filled(folder, inner, 5)) >= least:
                return folder, filled
    return None


def _deeper_levels(survey: Survey, levels: Sequence[str], folders: ClassFolders) -> Iterator[Doubt]:
    if found := _subfolders(survey, folders, 2):
        above = _spelt_out(levels, folders)
        yield Doubt(
            f"The class folder {found[0]} holds the folders {slashed(found[1])}, whose names are not used. Give "
            f"{layout_flag([*above, 'class', 'class'])} if both levels make the class, "
            f"{layout_flag([*above, '*', 'class'])} "
            f"if the lower one does, or {layout_flag(levels)} if this is right.",
            ("--layout",),
        )


def _counted(survey: Survey, parent: str, found: Sequence[str]) -> bool:
    """Whether folders such as 00000 and 00001 were filled in turn: with equally many files, or files numbered on."""
    if not all(name.isdecimal() and len(name) > 2 for name in found) or int(min(found)) > 1:
        return False
    sampled = [files for name in sorted(found) if (files := survey.sampled_images.get(f"{parent}{name}/"))]
    if len(sampled) < 2:
        return False
    sizes = [len(files) for files in sampled]
    # Where each file's name begins with its folder's number and goes on with others, that number is its class.
    numbers = [
        re.findall(r"\d+", file.path.rpartition("/")[2].partition(".")[0])
        for files in sampled
        for file in (files[0], files[-1])
    ]
    if not all(len(found) == 1 for found in numbers):
        return False
    ends = [int(found[0]) for found in numbers]
    return len(found[0]) > 3 and (ends == sorted(set(ends)) or sizes[-1] <= min(sizes[:-1]) == max(sizes[:-1]))


def _batches(survey: Survey, levels: Sequence[str], folders: ClassFolders) -> Iterator[Doubt]:
    for parent, found in folders.items():
        numbered = [name for name in found if name[-1:].isdecimal()]
        if len(numbered) < 2 or len(survey.filled(parent, sorted({*found} - {*numbered}), 1)):
            continue
        certain = all(map(_BATCH.fullmatch, numbered))
        if not (certain or all(map(_PERHAPS_BATCH.fullmatch, numbered)) or _counted(survey, parent, numbered)):
            continue
        above, below = _spelt_out(levels, folders), _subfolders(survey, {parent: numbered}, 2)
        doubt = (
            f"{slashed(parent + name for name in numbered)} look like numbered batches and not like classes. Give "
            + (f"{layout_flag([*above, '*', 'class'])} if the classes lie inside them, " if below else "")
            + f"{layout_flag(levels[:-1])} for no labels, or {layout_flag(levels)} if they are classes."
        )
        if certain:
            raise UnclearLayout(f"{survey.tree.path}: {doubt}")
        yield Doubt(doubt, ("--layout",))
        return


def _no_classes(survey: Survey, levels: Sequence[str], folders: ClassFolders) -> Iterator[Doubt]:
    """Folders that are named for something else, and the one folder of a split, such as test/unknown/."""
    odd = []
    for parent, found in folders.items():
        elsewhere = {name for other, theirs in folders.items() if other != parent for name in theirs}
        alone = (
            len(found) == 1 and len(elsewhere) > 1 and found[0] not in elsewhere and names.split_in(parent) != "train"
        )
        suspects = found if alone else [name for name in found if _NO_CLASS.fullmatch(name) or split_like(name)]
        if (
            alone
            or found != survey.folders(parent)
            or survey.filled(parent, (name for name in found if name not in suspects), 1)
        ):
            odd += [parent + name for name in survey.filled(parent, suspects, 4)]
    if odd:
        yield Doubt(
            f"{slashed(odd)} may be no class, but is taken as one. Give {survey.exclude_flags(odd)} to leave it out, "
            f"or {layout_flag(levels)} if it is a class.",
            ("--exclude", "--layout"),
        )
