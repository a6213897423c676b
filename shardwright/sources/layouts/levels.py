"""What the folders of a source mean: splits, classes or nothing."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from shardwright.errors import ShardwrightError
from shardwright.format.splits import split_name
from shardwright.sources.doubts import Doubt
from shardwright.sources.files import Tree, names
from shardwright.sources.layouts.class_folders import class_doubts
from shardwright.sources.layouts.split_folders import (
    affixed_splits,
    can_name_a_split,
    hidden_splits,
    is_split,
    split_like,
)
from shardwright.sources.layouts.survey import Survey, UnclearLayout, layout_flag, slashed

Levels = tuple[str, ...]  # for each level of folders: "split", "class" or "*"

_DEEPEST_WRAPPER = 8
_UNLABELLED = "unlabelled (label -1). For labels, give --labels or --label-pattern."
_LABEL_FLAGS = ("--labels", "--label-pattern")


class FolderMeaning(NamedTuple):
    split: str | None
    class_name: str | None


@dataclass
class FolderLayout:
    levels: Levels
    exceptions: dict[str, Levels] = field(default_factory=dict)  # by split folder, such as a flat test/
    warnings: list[Doubt] = field(default_factory=list)
    split_names: dict[str, str] = field(default_factory=dict)  # of folders such as val2017

    def place(self, folder: str) -> FolderMeaning | None:
        """The split and class of the files in a folder, or None where it lies above the deepest level."""
        steps, levels = folder.split("/") if folder else [], self.levels
        if self.exceptions:
            levels = self.exceptions.get("/".join(steps[: levels.index("split") + 1]) + "/", levels)
        if set(levels[len(steps) :]) - {"*"}:
            return None
        split = self.split_of(steps[levels.index("split")]) if "split" in levels else None
        name = "/".join(step for level, step in zip(levels, steps, strict=False) if level == "class")
        return FolderMeaning(split, unicodedata.normalize("NFC", names.as_unicode(name)) or None)

    def split_of(self, folder: str) -> str:
        try:
            return self.split_names.get(folder) or split_name(folder)
        except ValueError as error:
            raise ShardwrightError(f"The folder {error}.", "Rename it, or check --layout.") from None


def _wraps(split_folder: str, name: str) -> bool:
    repeats = split_like(name) and names.split_in(name) == names.split_in(split_folder)
    return repeats or name.lower() in (split_folder.split("/")[-2].lower(), "images")


class LayoutFinder:
    """Works out a layout from the top folders. Without `classed`, folders can only be splits."""

    def __init__(self, survey: Survey, classed: bool) -> None:
        self.survey, self.tree, self.classed = survey, survey.tree, classed
        self._class_level: Levels = ("class",) if classed else ()
        self.class_folders: dict[str, list[str]] = {}  # by the folder that holds them
        self._warnings: list[Doubt] = []
        self._wrappers: list[str] = []
        self._splits: set[str] = set()

    def find(self, given: str | None) -> FolderLayout:
        """The layout that `--layout` gives, or else the one recognised."""
        if given is None:
            layout = self.with_levels(self.guess_levels())
        else:
            layout = self.with_levels(() if given == "none" else tuple(given.split("/")))
        layout.warnings += class_doubts(self.survey, layout.levels, self.class_folders, guessed=given is None)
        return layout

    def summary(self, layout: FolderLayout) -> str:
        facts = [f"layout {'/'.join(layout.levels) or 'none'}"]
        if self._splits:
            facts.append(names.splits_summary(self._splits))
        folders = []
        for parent in self.class_folders:
            found = self.survey.wanted(parent)
            folders += [parent + name for name in (found if len(found) > 8 else self.survey.filled(parent, found, 8))]
        if classes := {"/".join(path.split("/")[-layout.levels.count("class") :]) for path in folders}:
            facts.append(f"{len(classes):,} class folder{'s' if len(classes) > 1 else ''}")
        return "; ".join(facts)

    def _affixed(self, folder: str) -> dict[str, str]:
        """The splits of folders such as val2017, unless the dataset being rebuilt has them as something else."""
        found = affixed_splits(self.survey.folders(folder))
        if found:
            found = affixed_splits(self.survey.filled(folder, self.survey.folders(folder), 64))
        if found and self.tree.read_otherwise({f"{folder}{name}/": split for name, split in found.items()}):
            text = (
                f"{slashed(folder + name for name in found)} look like splits, but the current version does not have "
                "them so, and its splits are kept. To read them as splits, build into a new folder."
            )
            self._warnings.append(Doubt(text, kind="kept splits", subject=f"{folder}{min(found)}/"))
            return {}
        return found

    def _ambiguous(self, problem: str, readings: dict[str, str]) -> ShardwrightError:
        remedies = ", or ".join(f"{flags} {when}" for flags, when in readings.items())
        return UnclearLayout(f"{self.tree.path}: {problem}.", f"Give {remedies}.")

    def _mixed(self, folder: str, splits: list[str], others: list[str]) -> ShardwrightError:
        """The error for split folders among others, with the readings that these folders allow."""
        above, inner = ("*",) * folder.count("/"), self._class_level
        has_train = "train" in map(names.split_in, splits)
        strays, readings = others if has_train else splits, {}
        if len(strays) < 5:  # or else there may be more than were looked at
            readings[self.survey.exclude_flags(folder + name for name in strays)] = f"to leave {slashed(strays)} out"
        if has_train and all(map(can_name_a_split, others)):
            readings[layout_flag((*above, "split", *inner))] = "if all are splits"
        readings[layout_flag((*above, *inner))] = "if none is a split"
        problem = f"{slashed(folder + name for name in splits)} looks like a split, unlike {slashed(others)}"
        return self._ambiguous(problem, readings)

    def guess_levels(self, folder: str = "") -> Levels:
        survey, above, inner = self.survey, ("*",) * folder.count("/"), self._class_level
        folders, affixed = survey.folders(folder), self._affixed(folder)
        split_named = {*filter(is_split, folders), *affixed}
        splits = survey.filled(folder, (name for name in folders if name in split_named), 64)
        others = survey.filled(folder, (name for name in folders if name not in split_named), 5)
        if splits and others:
            # --exclude answers only this doubt: leaving out one of two classes must not make the other a wrapper.
            wanted = survey.wanted(folder)
            splits = [name for name in splits if name in wanted]
            rivals = survey.filled(folder, (name for name in wanted if name not in split_named), 5)
            if splits and rivals:
                raise self._mixed(folder, splits, rivals)
            others = rivals or others
        if splits:
            return (*above, "split", *inner)
        if len(others) == 1 and len(above) < _DEEPEST_WRAPPER and not survey.has_loose(folder):
            only = f"{folder}{others[0]}/"
            if survey.filled(only, survey.folders(only), 1):
                if self.classed and (loose := survey.loose(only)):
                    raise self._ambiguous(
                        f"the only folder, {only}, holds both folders and images ({names.some(loose)})",
                        {
                            layout_flag((*above, *inner)): "if it is a class",
                            layout_flag((*above, "*", *inner)): "if it wraps the classes",
                        },
                    )
                if self.classed:
                    self._wrappers.append(only)
                return self.guess_levels(only)
            if self.classed:
                text = (
                    f"Every image lies in {only}, which is taken as the only class. For no labels, give --layout none."
                )
                self._warnings.append(Doubt(text, ("--layout",)))
        if not self._warnings and (unclear := hidden_splits(survey.wanted(folder))):
            text = (
                f"{slashed(folder + name for name in unclear)} name splits and more, and are not taken as splits. "
                f"Move them to folders such as train/, or give {layout_flag((*above, *inner))} if this is right."
            )
            self._warnings.append(Doubt(text, ("--layout",)))
        if not self.classed:
            return ()
        if not others:
            self._warnings.append(Doubt(f"There are no class folders, so every image is {_UNLABELLED}", _LABEL_FLAGS))
            return ()
        self._refuse_splits_inside(f"{folder}{others[0]}/", above)
        return (*above, "class")

    def _refuse_splits_inside(self, first: str, above: Levels) -> None:
        within = self.survey.folders(first)
        affixed = self._affixed(first)
        if within and all(is_split(name) or name in affixed for name in within) and not self.survey.has_loose(first):
            readings = {
                layout_flag((*above, "class", "split")): "if they are",
                layout_flag((*above, "class")): "if they are not",
            }
            if self.survey.folders(f"{first}{within[0]}/"):
                readings[layout_flag((*above, "*", "split", "class"))] = "if the classes lie below them"
            raise self._ambiguous(f"{first} holds {slashed(within)}, which look like splits inside a class", readings)

    def with_levels(self, levels: Levels) -> FolderLayout:
        """The layout with these levels, an exception for each split that departs from them, and its warnings."""
        survey, layout = self.survey, FolderLayout(levels)
        flat: list[str] = []
        loose: dict[str, list[str]] = {}
        pending = [("", levels)]
        for folder, below in pending:
            if not {"split", "class"} & set(below):
                continue
            folders, above = survey.folders(folder), levels[: folder.count("/")]
            if set(below) == {"class"} and above[-1:] == ("split",):
                filled, inside = survey.filled(folder, folders, 2), folder
                # Archives are often unpacked into a folder of their own name: train/train/, test/images/.
                if len(filled) == 1 and not survey.has_loose(folder) and _wraps(folder, filled[0]):
                    inside = f"{folder}{filled[0]}/"
                    self._wrappers.append(inside)
                    layout.exceptions[folder] = (*above, "*", *below)
                    if filled := survey.filled(inside, survey.folders(inside), 1):
                        pending.append((inside, below))
                        continue
                if not filled:
                    layout.exceptions[folder] = above
                    flat += [folder] if survey.loose(inside) else []
                    continue
            if stray := survey.loose(folder):
                loose.setdefault(next(level for level in below if level != "*"), []).extend(stray)
            if below[0] == "class" and "class" not in below[1:]:
                self.class_folders[folder] = folders
                if below[1:2] == ("split",) and folders:
                    layout.split_names |= self._affixed(f"{folder}{folders[0]}/")
                continue
            if below[0] == "split":
                layout.split_names |= self._affixed(folder)
                folders = self._split_folders(layout, folder)
            pending += [(f"{folder}{name}/", below[1:]) for name in folders]
        layout.warnings = [*self._wrapper_warning(), *self._warnings]
        if flat:
            has, its = ("have", "their") if len(flat) > 1 else ("has", "its")
            text = f"{slashed(flat)} {has} no class folders, so {its} images are {_UNLABELLED}"
            layout.warnings.append(Doubt(text, _LABEL_FLAGS))
        for kind, paths in loose.items():
            text = f"Images lie loose beside the {kind} folders, and are skipped: {names.some(paths)}."
            layout.warnings.append(Doubt(text, remedy="To use them, move them into one."))
        return layout

    def _wrapper_warning(self) -> Sequence[Doubt]:
        # Of nested wrappers, the innermost names them all.
        inner = [
            path for path in self._wrappers if not any(other.startswith(path) for other in {*self._wrappers} - {path})
        ]
        taken = (
            "are taken as wrappers and not as classes" if len(inner) > 1 else "is taken as a wrapper and not as a class"
        )
        return [Doubt(f"{slashed(inner)} {taken}.")] if inner else []

    def _split_folders(self, layout: FolderLayout, folder: str) -> list[str]:
        """The folders at the level of the splits. An excluded one may have any name."""
        wanted, by_split = self.survey.wanted(folder), dict[str, list[str]]()
        for name in self.survey.filled(folder, wanted, len(wanted)):
            by_split.setdefault(layout.split_of(name), []).append(folder + name)
        self._splits.update(by_split)
        for split, same in by_split.items():
            if len(same) > 1:
                text = f"{slashed(same)} are one split, {split}."
                self._warnings.append(Doubt(text, kind=f"two folders of {split}", subject=f"{same[0]}/"))
        for name in {*self.survey.folders(folder)} - {*wanted}:
            try:
                layout.split_of(name)
            except ShardwrightError:
                layout.split_names[name] = "excluded"
        return wanted


def find_layout(tree: Tree, given: str | None, *, classed: bool) -> FolderLayout:
    """The layout that `--layout` gives, or else the one recognised. Without `classed`, folders can only be splits."""
    return LayoutFinder(Survey(tree), classed).find(given)
