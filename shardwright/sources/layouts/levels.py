"""What the folders of a source mean: splits, classes or nothing."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from shardwright.errors import ShardwrightError
from shardwright.format.splits import KNOWN_SPLITS, split_name
from shardwright.sources.files import File, Tree, names

Levels = tuple[str, ...]  # for each level of folders: "split", "class" or "*"

_DEEPEST_WRAPPER = 8
_UNLABELLED = "unlabelled (label -1). For labels, give --labels or --label-pattern."


@dataclass
class FolderLayout:
    levels: Levels
    exceptions: dict[str, Levels] = field(default_factory=dict)  # by split folder, such as a flat test/
    warnings: list[str] = field(default_factory=list)

    def place(self, folder: str) -> tuple[str | None, str | None] | None:
        """The split and class of the files in a folder, or None where it lies above the deepest level."""
        steps, levels = folder.split("/") if folder else [], self.levels
        if self.exceptions:
            levels = self.exceptions.get("/".join(steps[: levels.index("split") + 1]) + "/", levels)
        meaning = dict(zip(levels, steps, strict=False))
        if any(level not in meaning for level in levels if level != "*"):
            return None
        split, name = meaning.get("split"), meaning.get("class")
        return split and _split_of(split), name and unicodedata.normalize("NFC", names.as_unicode(name))


def _split_of(folder: str) -> str:
    try:
        return split_name(folder)
    except ValueError as error:
        raise ShardwrightError(f"The folder {error}. Rename it, or check --layout.") from None


def _is_split(name: str) -> bool:
    return name.strip().lower() in KNOWN_SPLITS


def _slashed(folders: Iterable[str]) -> str:
    return names.some(f"{name}/" for name in folders)


class _Survey:
    """Works out a layout from the top folders. It never lists every class, since there may be very many."""

    def __init__(self, tree: Tree, classed: bool) -> None:
        self.tree, self.classed = tree, classed
        self.warnings: list[str] = []
        self._seen: dict[str, tuple[list[File], list[str]]] = {}

    def _children(self, folder: str) -> tuple[list[File], list[str]]:
        if folder not in self._seen:
            self._seen[folder] = self.tree.children(folder)
        return self._seen[folder]

    def _images(self, files: Iterable[File]) -> Iterator[str]:
        for file in files:
            if file.fate or names.is_clutter(file.path) or names.named_as_side_file(file.path):
                continue
            if names.named_as_image(file.path) or not self.tree.describe([file])[0].fate:
                yield file.path

    def loose(self, folder: str) -> str:
        """A few of the images directly in the folder, for a message. Empty if there are none."""
        return names.some(self._images(self._children(folder)[0]))

    def folders(self, folder: str) -> list[str]:
        return [name for name in self._children(folder)[1] if not names.is_clutter(name)]

    def filled(self, folder: str, among: Iterable[str], most: int) -> list[str]:
        """The first few of some folders that hold an image at any depth."""
        found: list[str] = []
        for name in among:
            if any(self._images(self.tree.listing(f"{folder}{name}/"))):
                found.append(name)
                if len(found) == most:
                    break
        return found

    def ambiguous(self, folder: str, problem: str, **readings: Levels) -> ShardwrightError:
        above = ("*",) * folder.count("/")
        remedies = ", or ".join(
            f"--layout '{'/'.join(above + levels) or 'none'}' {reading.replace('_', ' ')}"
            for reading, levels in readings.items()
        )
        return ShardwrightError(f"{self.tree.path}: {problem}. Give {remedies}. --exclude leaves a folder out.")

    def guess_levels(self, folder: str = "") -> Levels:
        above = ("*",) * folder.count("/")
        inner: Levels = ("class",) if self.classed else ()
        folders = self.folders(folder)
        splits = self.filled(folder, filter(_is_split, folders), len(KNOWN_SPLITS))
        others = self.filled(folder, (name for name in folders if not _is_split(name)), 5)
        if splits and others:
            raise self.ambiguous(
                folder,
                f"{_slashed(folder + name for name in splits)} looks like a split, unlike {_slashed(others)}",
                if_none_is_a_split=inner,
                if_all_are_splits=("split", *inner),
            )
        if splits:
            return (*above, "split", *inner)
        if len(others) == 1 and len(above) < _DEEPEST_WRAPPER and not self.loose(folder):
            only = f"{folder}{others[0]}/"
            if self.filled(only, self.folders(only), 1):
                if self.classed and (loose := self.loose(only)):
                    problem = f"the only folder, {only}, holds both folders and images ({loose})"
                    raise self.ambiguous(folder, problem, if_it_is_a_class=inner, if_it_wraps_the_classes=("*", *inner))
                if self.classed:
                    self.warnings.append(f"Everything lies in {only}, which is taken as a wrapper and not as a class.")
                return self.guess_levels(only)
            if self.classed:
                self.warnings.append(f"Every image lies in {only}, which is taken as the only class.")
        if not self.classed:
            return ()
        if not others:
            self.warnings.append(f"There are no class folders, so every image is {_UNLABELLED}")
            return ()
        first = f"{folder}{others[0]}/"
        if (within := self.folders(first)) and all(map(_is_split, within)) and not self.loose(first):
            problem = f"{first} holds {_slashed(within)}, which look like splits inside a class"
            raise self.ambiguous(
                folder,
                problem,
                if_they_are=("class", "split"),
                if_they_are_not=inner,
                if_the_classes_lie_below_them=("*", "split", "class"),
            )
        return (*above, "class")

    def settle(self, levels: Levels) -> FolderLayout:
        """The layout with these levels, an exception for each split that departs from them, and its warnings."""
        layout = FolderLayout(levels, warnings=self.warnings)
        classes: set[str] = set()
        pending = [("", levels)]
        for folder, below in pending:
            if not {"split", "class"} & set(below):
                continue
            folders = self.folders(folder)
            if below == ("class",) and levels[-2:-1] == ("split",) and folder.count("/") == len(levels) - 1:
                filled, loose = self.filled(folder, folders, 2), self.loose(folder)
                # Archives are often unpacked into a folder of their own name: train/train/, test/images/.
                if len(filled) == 1 and not loose and filled[0].lower() in (folder.split("/")[-2].lower(), "images"):
                    self.warnings.append(f"{folder}{filled[0]}/ is taken as a wrapper and not as a class.")
                    layout.exceptions[folder] = (*levels[:-1], "*", "class")
                    inside = f"{folder}{filled[0]}/"
                    if filled := self.filled(inside, self.folders(inside), 1):
                        pending.append((inside, below))
                        continue
                    loose = self.loose(inside)
                if not filled:
                    layout.exceptions[folder] = levels[:-1]
                    if loose:
                        self.warnings.append(f"{folder} has no class folders, so its images are {_UNLABELLED}")
                    continue
            if loose := self.loose(folder):
                kind = next(level for level in below if level != "*")
                self.warnings.append(f"Images lie loose beside the {kind} folders, and are skipped: {loose}.")
            if below[0] == "class":
                classes.update(unicodedata.normalize("NFC", name) for name in folders)
                continue
            if below[0] == "split":
                self._check_splits(folder, folders)
            pending += [(f"{folder}{name}/", below[1:]) for name in folders]
        self.warnings += names.lookalikes(classes)
        layout.warnings = [names.as_unicode(warning) for warning in self.warnings]
        return layout

    def _check_splits(self, folder: str, folders: list[str]) -> None:
        by_split: dict[str, list[str]] = {}
        for name in self.filled(folder, folders, len(folders)):
            by_split.setdefault(_split_of(name), []).append(folder + name)
        self.warnings += [f"{_slashed(same)} are one split, {split}." for split, same in by_split.items() if same[1:]]


def find_layout(tree: Tree, given: str | None, *, classed: bool) -> FolderLayout:
    """The layout that `--layout` gives, or else the one recognised. Without `classed`, folders can only be splits."""
    survey = _Survey(tree, classed)
    if given is None:
        return survey.settle(survey.guess_levels())
    return survey.settle(() if given == "none" else tuple(given.split("/")))
