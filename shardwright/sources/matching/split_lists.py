"""The one reader of the files that say which images a split has."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from shardwright.errors import ShardwrightError
from shardwright.format.splits import TRAIN
from shardwright.sources.files import Tree, names
from shardwright.sources.files.label_files import LabelFile, blob_of
from shardwright.sources.matching import split_names
from shardwright.sources.matching.images import Images, Name
from shardwright.sources.tables import columns, documents
from shardwright.sources.tables.label_table import read_label_table

_MOST_PLACES = 100  # entries of a split that may be folders or further lists, as in YOLO's data.yaml


def most_held_out(splits: Iterable[str]) -> str:
    """Where an image goes that several splits have: to test before validation, and to train last."""
    return min(splits, key=lambda split: ({"test": 0, "validation": 1, TRAIN: 3}.get(split, 2), split))


class _List(NamedTuple):
    path: str
    split: str
    lines: Sequence[str]
    start: str | None = None  # in a YAML or JSON file, the folder from which its entries start, if it names one


def _lines(file: LabelFile) -> list[str]:
    return [line for line in file.blob.lines() if not line.startswith("# ") and line.strip(",;")]


def _resolved(place: str, listed: _List, paths: set[str]) -> list[str]:
    """The paths that a place may mean. It often starts as on another machine, or with a false ../."""
    whole = posixpath.normpath(f"{listed.start or '.'}/{place}".replace("\\", "/"))
    steps = [step for step in whole.split("/") if step not in ("", ".", "..")]
    ends = ["/".join(steps[start:]) for start in range(len(steps))]
    # An end must keep the place's split: images/ is not test/images.
    ends = [end for end in ends if split_names.usual(place) in (None, split_names.usual(end))]
    exact = [path for end in ends for path in (posixpath.join(names.folder(listed.path), end), end) if path in paths]
    return exact[:1] or next(filter(None, (sorted(p for p in paths if p.endswith(f"/{end}")) for end in ends)), [])


class SplitLists:
    """A list has a name on each line. A table may have a column of splits, and YAML or JSON an entry for each."""

    def __init__(self, tree: Tree, images: Images, files: Sequence[LabelFile]) -> None:
        self._tree, self._images = tree, images
        self.strays: dict[str, str] = {}  # for each line that names no one image, by a key of its own, the reason
        self.used, self.warnings = {file.path for file in files}, list[str]()
        named = split_names.of_label_files(files)
        lists = [listed for file, split in zip(files, named, strict=True) for listed in self._read(file, split)]
        members = defaultdict[str, set[str]](set)
        both = set[str]()  # trainval.txt adds to train only what the list for validation lacks
        for listed, found in self._matched(lists):
            is_both = {"trainval", "val"} & {*split_names.words(names.name(listed.path))} and listed.split == TRAIN
            (both if is_both else members[listed.split]).update(found)
        members[TRAIN] |= both - members["validation"]
        self.splits: dict[str, str] = {}
        self.overlap = set[str]()
        order = sorted(members, key=lambda split: (split != TRAIN, split != "validation", split))
        for at, split in enumerate(order):
            if same := next(
                (other for other in order[:at] if members[split] and members[other] == members[split]), None
            ):
                self.warnings.append(f"The lists give the same images for both {same} and {split}. They are {same}.")
                continue
            for image in members[split]:
                if self.splits.setdefault(image, split) != split:
                    self.splits[image] = most_held_out([self.splits[image], split])
                    self.overlap.add(image)
        if self.overlap:
            self.warnings.append(
                f"The lists of the splits overlap in {len(self.overlap):,} of their entries: "
                f"{names.some(sorted(self.overlap), 2)}. Such an image goes to test before validation, and to train "
                "last."
            )

    def _read(self, file: LabelFile, split: str | None) -> Iterator[_List]:
        if documents.is_document(file.path) and isinstance(found := documents.load(file.blob), dict):
            start = found["path"] if isinstance(found.get("path"), str) else ""
            keys = [key for key in found if split_names.usual(key) and not re.search("label|anno", key)]
            for key, own in zip(keys, split_names.of_files(keys), strict=True):
                entries = found[key] if isinstance(found[key], list) else [found[key]]
                yield _List(file.path, str(own), [e for e in entries if e and isinstance(e, str)], start)
        elif file.path.lower().endswith(".txt"):
            yield _List(file.path, split or TRAIN, _lines(file))
        else:
            table = read_label_table(file.blob, self._images.has)
            cells = {column: table.values(column) for column in table.columns if column not in table.nested}
            column = None if file.split else next(iter(columns.with_splits(cells)), None)
            if not (column or split):
                raise file.blob.error("names no split.", "Give it a column `split`, or write it as SPLIT=FILE.")
            named = [(sum(map(self._images.has, own[:200])), not own[0].isdecimal(), c) for c, own in cells.items()]
            key = max(named, default=(0, False, None))[-1]
            by_split = defaultdict[str, list[str]](list)
            for row, (name, cell) in enumerate(zip(table.values(key), table.values(column), strict=True)):
                if name and (cell or not column):
                    by_split[columns.split_named(cell, table.where(row)) if cell else str(split)].append(name)
            yield from (_List(file.path, own, lines) for own, lines in by_split.items())

    def _matched(self, lists: Sequence[_List]) -> Iterator[tuple[_List, list[str]]]:
        """Lists of one name compete for the images, as those of VOC's years do."""
        for _, namesakes in groupby(
            sorted(lists, key=lambda own: names.name(own.path)), lambda own: names.name(own.path)
        ):
            lines = [(listed, line) for listed in namesakes for line in dict.fromkeys(listed.lines)]
            found = self._images.find([Name(self._name_in(line), listed.path, listed.split) for listed, line in lines])
            for (listed, line), paths in zip(lines, found if any(found) else self._by_number(lines), strict=True):
                if len(paths) == 1:
                    yield listed, paths
                elif paths:
                    self.strays[f"{listed.path}:{line}"] = f"several images: {line!r} may be {names.some(paths)}"
                elif listed.start is None or len(listed.lines) > _MOST_PLACES:
                    self.strays[f"{listed.path}:{line}"] = f"unpaired: there is no image {line!r}"
                else:
                    yield from self._at(line, listed)

    def _name_in(self, line: str) -> str:
        """A line may go on with a label, a flag or the annotation's path."""
        first = re.split(r"[\s,;]", line)[0].strip("\"'")
        has_spaces = first != line and (names.named_as_image(line) or self._images.has(line))
        return line if has_spaces and not names.named_as_image(first) else first

    def _by_number(self, lines: Sequence[tuple[_List, str]]) -> list[list[str]]:
        """A list of mere numbers may mean the images that have one number in their names, as 007_image.png has."""
        numbered = defaultdict[str, list[str]](list)
        for path in self._images.paths if all(line.isdecimal() for _, line in lines) else ():
            if len(numbers := re.findall(r"\d+", names.stem(path))) == 1:
                numbered[numbers[0].lstrip("0")].append(path)
        return [numbered.get(line.lstrip("0"), []) for _, line in lines]

    def _at(self, place: str, listed: _List) -> Iterator[tuple[_List, list[str]]]:
        """The images in a folder, or in a further list."""
        if not place.lower().endswith(".txt"):
            folders = {above for own in set(map(names.folder, self._images.paths)) for above in names.above(f"{own}/")}
            meant = tuple(f"{folder}/" for folder in _resolved(place, listed, folders))
            yield listed, [path for path in self._images.paths if path.startswith(meant)]
            return
        for path in _resolved(place, listed, {path for path in self._tree.files if path.lower().endswith(".txt")}):
            if not (blob := blob_of(self._tree, path)):
                raise ShardwrightError(f"{listed.path} names the list {path}, which is a broken link.")
            self.used.add(path)
            yield from self._matched([_List(path, listed.split, _lines(LabelFile(path, blob)))])
