"""One label table, with the file, label, split and group of each row. Rows meet files by name, never by position."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format.splits import KNOWN_SPLITS
from shardwright.labels.tasks.multi_label import MultiLabel
from shardwright.options.source import SourceOptions
from shardwright.sources.columns import LABEL_COLUMNS, plain, split_named
from shardwright.sources.doubts import Doubt
from shardwright.sources.files import Blob, File, Folder, Tree, names
from shardwright.sources.row_annotations import is_list
from shardwright.sources.tables import label_sets
from shardwright.sources.tables.cells import as_flags, as_names, as_number, as_numbers, stray_label
from shardwright.sources.tables.doubts import (
    doubt_group,
    doubt_label,
    looks_like_group,
    several_in_a_cell,
    unclear_label,
)
from shardwright.sources.tables.file_ids import FileIds
from shardwright.sources.tables.label_table import LabelTable, read_label_table
from shardwright.sources.tables.roles import find_header, find_roles

_SPLIT_WORD = re.compile(rf"({'|'.join(KNOWN_SPLITS)}|trainval)(list|set|images|files|labels|data|split)?")


def split_of_name(name: str) -> str | None:
    """The one split that a table's name gives, as in val.csv, TrainImages.txt or testlist01.txt."""
    words = (
        _SPLIT_WORD.fullmatch(word) for word in re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    )
    found = {KNOWN_SPLITS.get(word[1], "train") for word in words if word}
    return "train" if found == {"train", "validation"} else found.pop() if len(found) == 1 else None


def table_blob(tree: Tree, path: str, name: str) -> Blob:
    """A table anywhere, or in the archive that is the source."""
    inner = path.removeprefix(f"{tree.path}/")
    if not isinstance(tree, Folder) and inner != path and (member := tree.lookup(inner)):
        return member
    if not (entry := storage.stat(path)):
        raise ShardwrightError(f"--labels: there is no file {path}.")
    return Blob.of(entry, name)


class Listing:
    """Every file's name, and the tables read so far. Several joins may share it."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.files = {file.path: file for file in tree.listing()}
        self.ids = FileIds(self.files, tree.path)
        self._tables: dict[tuple[str, str, SourceOptions], LabelTable] = {}

    def table(self, path: str, name: str, options: SourceOptions) -> LabelTable:
        key = path, name, options.model_copy(update={"labels": None})
        if key not in self._tables:
            ids = self.ids.seen_from(path.rpartition("/")[0])
            blob = table_blob(self.tree, path, name)
            self._tables[key] = read_label_table(
                blob, lambda rows: find_header(rows, ids, options), ids.is_file, options.multi_label
            )
        return self._tables[key]


class GivenTable(NamedTuple):
    path: str
    name: str  # for messages and keys
    split: str | None  # from SPLIT=
    named_split: str | None  # from its name or its folder's


class MatchedTable:
    def __init__(
        self, listing: Listing, given: GivenTable, options: SourceOptions, others: Collection[str] | None = None
    ) -> None:
        self.tree, self.given, self.options = listing.tree, given, options
        self.ids = listing.ids.seen_from(given.path.rpartition("/")[0])
        self.table = listing.table(given.path, given.name, options)
        self.columns = find_roles(self.table, self.ids, options, self.tree.path, others)
        if self.columns.split and (given.split or "split" in (options.layout or "") or options.layout == "none"):
            rival = f"{given.split}=" if given.split else "--layout"
            raise ShardwrightError(
                f"Both {rival} and the column {self.columns.split!r} give the splits.",
                f"Drop {rival}, or give --split-column none.",
            )
        self.warnings: list[Doubt] = []
        self.outside: list[File] = []
        self.keys, self.splits = self._cells(self.columns.key), self._splits()
        self.paths = self._paths()
        # Only rows with a file have a say in a column's type: not a row of units or of totals.
        self.matched = [row for row, path in enumerate(self.paths) if path]
        self.labelled = bool(self.columns.label or self.columns.one_hot)
        self.classes, self.flagged = self.table.classes, list[str]()  # the second are those with a column each
        self.sets = self._sets()  # by row that has a file, where the table can give an image several labels
        self.labels = self._labels()
        self.groups = self._names(self.columns.group)
        self.doubts = self._doubts()
        if self.sets is None and not options.target:
            self.warnings += stray_label(given.name, [*self.labels.values()], self.where)

    def where(self, number: int) -> str:
        """The table and line of the n-th row that has a file, for a message."""
        return self.table.where(self.matched[number])

    @property
    def has_several(self) -> bool:
        """Whether the labels are plainly sets. Columns of 0 and 1 are classes as long as no row marks two."""
        return self.sets is not None and (not self.columns.one_hot or any(len(labels) > 1 for labels in self.sets))

    def at(self, row: int) -> str:
        return self.table.at(row)

    def values(self, column: str | None, *, lists: bool = False) -> list[str]:
        """A column's cells in the rows that have a file."""
        every = self.table.values(column, lists=lists)
        return [every[row] for row in self.matched]

    def _doubts(self) -> list[Doubt]:
        name, labels = self.table.name, [*self.labels.values()]
        if self.sets is not None and self.columns.one_hot:
            decided = self.options.multi_label or self.tree.context.task
            return [] if decided else label_sets.doubt_few(name, self.sets, lambda n: self.at(self.matched[n]))
        if self.sets is not None:
            return several_in_a_cell(name, (label for own in self.sets for label in own))
        if self.options.target or not (column := self.columns.label):
            return []
        combined = several_in_a_cell(name, labels)
        return combined if combined or self.options.label_column else doubt_label(name, column, labels)

    def absence_doubts(self) -> Iterator[Doubt]:
        """Open Images also has a row for each label that an image was found not to have."""
        spare = [c for c in self.table.columns if plain(c) in ("confidence", "present") and c not in self.table.nested]
        for column in spare:
            if False in (flags := as_flags([cell or "1" for cell in self.values(column)])):
                where = self.where(flags.index(False))
                text = f"{where} has {column!r} 0, but every row counts as a label. Remove such rows."
                yield Doubt(text, kind="absent label", subject=self.table.name)

    def group_doubts(self, divided: Collection[str], needed: Sequence[tuple[str, str]]) -> Iterator[Doubt]:
        """What is doubtful if --split divides these files one by one."""
        rows = [row for row in self.matched if self.paths[row] in divided]
        spare = [c for c in self.table.columns if c not in (self.columns.key, self.columns.label, *self.table.nested)]
        for column in filter(looks_like_group, spare):
            every = self.table.values(column)
            yield from doubt_group(self.table.name, column, [every[row] for row in rows], needed)

    def _names(self, column: str | None) -> dict[int, str]:
        """A column's labels or groups, by the number of each row that has a file."""
        every = self._cells(column)
        cells = [every[row] for row in self.matched]
        return dict(zip(self.matched, cells if column in self.table.texts else as_names(cells), strict=True))

    def _labels(self) -> dict[int, str]:
        """Each as one text: a class, a joined set of them, or a number to predict."""
        column, commas = self.columns.label, self.table.separator == ";"
        if self.sets is not None:
            return dict(zip(self.matched, map(label_sets.joined, self.sets), strict=True))
        if column and self.options.target:
            numbers = as_numbers(column, self.values(column), self.where, decimal_commas=commas)
            return {row: "" if n is None else repr(n) for row, n in zip(self.matched, numbers, strict=True)}
        return self._names(column)

    def _sets(self) -> list[list[str]] | None:
        column, between = self.columns.label, self.options.multi_label
        allowed = bool(between) or self.tree.context.task in (None, MultiLabel.name)
        if self.columns.one_hot:
            return self._marked(allowed)
        if not (column and allowed) or self.options.target:
            return None
        named = bool(self.options.label_column) or plain(column) in (*LABEL_COLUMNS, "tags")
        cells = self.values(column, lists=True)
        if not (between or label_sets.are_lists(cells, of_numbers=named)):
            return None
        self._check_text(cells, self.matched)
        sets, self.classes = label_sets.from_cells(cells, between, self.classes, self.where)
        return sets

    def _marked(self, several: bool) -> list[list[str]]:
        """From a column of 0 and 1 for each class or, with --multi-label, from several columns of names."""
        columns, asked = {c: self.values(c) for c in self.columns.one_hot}, bool(self.options.multi_label)
        flags = {column: as_flags(cells) for column, cells in columns.items()}
        distinct = {cell for cells in columns.values() for cell in cells}
        no_flags = all(None in own or not any(columns[column]) for column, own in flags.items())
        if asked and no_flags and not (self.table.headed and any(as_number(cell) is not None for cell in distinct)):
            for cells in columns.values():
                self._check_text(cells, self.matched)
            return [[cell for cell in row if cell] for row in zip(*columns.values(), strict=True)]
        titles = [str(at) for at in range(len(columns))] if asked and not self.table.headed else list(columns)
        sets: list[list[str]] = [[] for _ in self.matched]
        for title, (column, own) in zip(titles, flags.items(), strict=True):
            if None in own:
                odd = own.index(None)
                raise ShardwrightError(
                    f"{self.where(odd)}: {column!r} is taken as a one-hot column, but holds {columns[column][odd]!r}.",
                    "Correct it, or name the one column of labels with --label-column.",
                )
            for number in (number for number, flag in enumerate(own) if flag):
                if sets[number] and not several:
                    raise unclear_label(
                        f"{self.where(number)} marks both {sets[number][0]!r} and {column!r}, but in this dataset an "
                        "image has one class.",
                        self.columns.one_hot,
                        note="Correct the row, or give --multi-label ',' for several. One column alone gives the "
                        "classes 0 and 1.",
                    )
                sets[number].append(title)
        self.flagged = titles
        return sets

    def _cells(self, column: str | None) -> list[str]:
        cells = self.table.values(column)
        self._check_text(cells, range(len(cells)))
        return cells

    def _check_text(self, cells: list[str], rows: Iterable[int]) -> None:
        for row, cell in zip(rows, cells, strict=True):
            if ("\n" in cell and not is_list(cell)) or "\0" in cell:  # NumPy wraps a long list
                raise ShardwrightError(
                    f"{self.table.where(row)}: {cell[:40]!r} has a line break or a NUL in it.",
                    "Is a quotation mark left open?",
                )

    def _splits(self) -> list[str]:
        cells = self._cells(self.columns.split)
        first = {cell: row for row, cell in reversed(list(enumerate(cells))) if cell}
        splits = {cell: split_named(cell, self.table.where(row)) for cell, row in first.items()}
        if splits and "train" not in splits.values() and not self.options.split_column and min(splits).isdecimal():
            text = f"The column {self.columns.split!r} gives the splits {names.some(sorted(splits))}."
            self.warnings.append(Doubt(text))
        return [splits.get(cell, "") for cell in cells]

    def _by_ends(self) -> list[list[str]]:
        """Each row's files, for paths from elsewhere. A file goes to the path that shares the longest end with it."""
        ends = {cell: self.ids.by_end(cell) for cell in self.keys}
        best: dict[str, int] = {}
        for length, paths in ends.values():
            best.update((path, max(length, best.get(path, 0))) for path in paths)
        found = {cell: [path for path in paths if best[path] == length] for cell, (length, paths) in ends.items()}
        claims = Counter(paths[0] for paths in found.values() if len(paths) == 1)
        if shared := next((path for path, count in claims.items() if count > 1), None):
            rivals = names.some(repr(cell) for cell, paths in found.items() if paths == [shared])
            raise ShardwrightError(
                f"{self.table.name}: {rivals} all end like the one file {shared}.", "Make the paths relative to SOURCE."
            )
        return [found[cell] for cell in self.keys]

    def _found(self) -> list[list[str]]:
        """The files that each row may mean."""
        found = [self.ids.find(cell) if cell else [] for cell in self.keys]
        taken = {path for paths in found for path in paths}
        loose, away = [], []
        for row, cell in enumerate(self.keys):
            if cell and names.leaves_source(path := self.ids.path_in(cell)):
                away.append(row)
                there = self.options.allow_outside and isinstance(self.tree, Folder) and self.tree.find(path)
                found[row] = [path] if there else []
                self.outside += map(File, found[row])
            elif cell and not found[row]:
                found[row] = [path for path in self.ids.find(cell, loosely=True) if path not in taken]
                loose += [f"{cell!r} as {path}" for path in found[row]]
        # Where some paths lead to their files, one that does not is missing, and no other file stands in for it.
        if not any(found) and any(by_ends := self._by_ends()):
            return by_ends
        if away and not self.options.allow_outside:
            raise ShardwrightError(
                f"{self.table.where(away[0])}: {self.keys[away[0]]!r} lies outside the source {self.tree.path}.",
                "Make the paths relative to it or, if you trust the table, give --allow-outside.",
            )
        if loose:
            text = f"{len(loose):,} rows match a file but for case or zeros: {names.some(loose, 2)}."
            self.warnings.append(Doubt(text, kind="loose match", subject=self.table.name))
        return found

    def _one_of(self, row: int, paths: list[str]) -> str:
        """The file that is not excluded, or else lies in the row's split, or else below the table."""
        paths = [path for path in paths if not self.tree.left_out(path)] or paths[:1]
        split = self.splits[row] or self.given.split or self.given.named_split
        in_split = [path for path in paths if split and names.split_in(path.rpartition("/")[0]) == split]
        for own in (paths, in_split, [path for path in paths if path.startswith(self.ids.home)]):
            if len(own) == 1:
                return own[0]
        raise ShardwrightError(
            f"{self.table.where(row)}: {self.keys[row]!r} matches several files: {names.some(paths)}.",
            "Write their paths in the table, or give the folder that it describes as SOURCE.",
        )

    def _paths(self) -> list[str | None]:
        """Each row's file."""
        if not any(found := self._found()):
            images = sorted(filter(names.named_as_image, self.ids.paths))
            raise ShardwrightError(
                f"{self.table.where(0)}: no file for {self.keys[0]!r} under {self.tree.path}, nor for any other row.",
                f"The images there are: {names.some(images, 2) or 'none'}. Check SOURCE and --key-column.",
            )
        return [
            self._one_of(row, paths) if len(paths) > 1 else next(iter(paths), None) for row, paths in enumerate(found)
        ]
