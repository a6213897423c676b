"""Image files with a label table. Rows meet files by name, never by position."""

import functools
from collections.abc import Iterator

import pyarrow as pa

from shardwright.errors import ShardwrightError
from shardwright.options.source import SourceOptions
from shardwright.sources.columns import features_of, split_named
from shardwright.sources.files import File, Folder, Tree, names
from shardwright.sources.layouts.images import ImageFiles, LabelledFile
from shardwright.sources.layouts.levels import FolderLayout, find_layout
from shardwright.sources.tables.cells import Typed, as_names, stray_label, typed
from shardwright.sources.tables.file_ids import FileIds
from shardwright.sources.tables.label_table import read_label_table
from shardwright.sources.tables.roles import find_header, find_roles

_NO_ROW = "no row in the label table"


class _Join:
    """Matches the table's rows with files. It holds the whole table and every file's name in memory."""

    def __init__(self, tree: Tree, options: SourceOptions) -> None:
        path = str(options.labels)
        self.tree, self.options = tree, options
        self.files = {file.path: file for file in tree.listing()}
        self.ids = FileIds(self.files, tree.path, path.rpartition("/")[0])
        self.table = read_label_table(path, lambda rows: find_header(rows, self.ids, options), self.ids.is_file)
        self.columns = find_roles(self.table, self.ids, options, tree.path)
        if self.columns.split and options.layout:
            raise ShardwrightError(
                f"Both --layout and the column {self.columns.split!r} give the splits. Drop --layout, or give "
                "--split-column none."
            )
        layout = FolderLayout(()) if self.columns.split else find_layout(tree, options.layout, classed=False)
        self.place, self.warnings = functools.cache(layout.place), list(layout.warnings)
        self.keys, self.splits = self._cells(self.columns.key), self._splits()
        self.paths = self._paths(self.keys, self.splits)
        # Only rows with a file have a say in a column's type: not a row of units or of totals.
        self.matched = [row for row, path in enumerate(self.paths) if path]
        kept = [self._typed(column) for column in self.columns.kept]
        self.features = {name: column.kind for name, column in zip(options.keep_columns, kept, strict=True)}
        self.kept = [dict(zip(self.matched, column.values, strict=True)) for column in kept]
        self.warnings += [warning for column in kept for warning in column.warnings]

    def _where(self, number: int) -> str:
        """The table and line of the n-th row that has a file, for a message."""
        return f"{self.table.name} {self._at(self.matched[number])}"

    def _typed(self, column: str) -> Typed:
        every = self.table.values(column)
        cells = [every[row] for row in self.matched]
        if column in self.table.texts:
            return Typed("string", cells)
        return typed(column, cells, self._where, decimal_commas=self.table.separator == ";")

    def _names(self, column: str | None) -> dict[int, str]:
        """A column's labels or groups, by the number of each row that has a file."""
        every = self._cells(column)
        cells = [every[row] for row in self.matched]
        return dict(zip(self.matched, cells if column in self.table.texts else as_names(cells), strict=True))

    def _at(self, row: int) -> str:
        return f"{self.table.unit} {self.table.rows[row][0]}"

    def _cells(self, column: str | None) -> list[str]:
        cells = self.table.values(column) if column else [""] * len(self.table.rows)
        for row, cell in enumerate(cells):
            if "\n" in cell or "\0" in cell:
                raise ShardwrightError(
                    f"{self.table.name} {self._at(row)}: {cell[:40]!r} has a line break or a NUL in it. "
                    "Is a quotation mark left open?"
                )
        return cells

    def _outside(self, row: int, cell: str) -> list[str]:
        path = self.ids.path_in(cell)
        if not self.options.allow_outside:
            raise ShardwrightError(
                f"{self.table.name} {self._at(row)}: {cell!r} lies outside the source {self.tree.path}. "
                "Make the paths relative to it or, if you trust the table, give --allow-outside."
            )
        if not (isinstance(self.tree, Folder) and self.tree.find(path)):
            return []
        self.files.setdefault(path, File(path))
        return [path]

    def _paths(self, cells: list[str], splits: list[str]) -> list[str | None]:
        """Each row's file."""
        found = [self.ids.find(cell) if cell else [] for cell in cells]
        taken = {path for paths in found for path in paths}
        loose = []
        for row, cell in enumerate(cells):
            if cell and names.leaves_source(self.ids.path_in(cell)):
                found[row] = self._outside(row, cell)
            elif cell and not found[row]:
                found[row] = [path for path in self.ids.find(cell, loosely=True) if path not in taken]
                loose += [f"{cell!r} as {path}" for path in found[row]]
            if len(found[row]) > 1:
                own = [path for path in found[row] if names.split_in(path.rpartition("/")[0]) == splits[row]]
                if len(own) != 1:
                    raise ShardwrightError(
                        f"{self.table.name} {self._at(row)}: {cell!r} matches several files: {names.some(found[row])}. "
                        "Write their paths in the table, or give the folder that it describes as SOURCE."
                    )
                found[row] = own
        if not any(found):
            images = sorted(filter(names.named_as_image, self.ids.paths))
            raise ShardwrightError(
                f"{self.table.name} {self._at(0)}: no file for {cells[0]!r} under {self.tree.path}, nor for any other "
                f"row. The images there are: {names.some(images, 2) or 'none'}. Check SOURCE and --key-column."
            )
        if loose:
            self.warnings.append(f"{len(loose):,} rows match a file but for case or zeros: {names.some(loose, 2)}.")
        return [paths[0] if paths else None for paths in found]

    def _splits(self) -> list[str]:
        cells = self._cells(self.columns.split)
        first = {cell: row for row, cell in reversed(list(enumerate(cells))) if cell}
        splits = {cell: split_named(cell, f"{self.table.name} {self._at(row)}") for cell, row in first.items()}
        if splits and "train" not in splits.values() and not self.options.split_column and min(splits).isdecimal():
            self.warnings.append(f"The column {self.columns.split!r} gives the splits {names.some(sorted(splits))}.")
        return [splits.get(cell, "") for cell in cells]

    def _in_folder(self, path: str) -> LabelledFile:
        """A file with the split of its folder."""
        place = (None, None) if names.leaves_source(path) else self.place(path.rpartition("/")[0])
        if place is None:
            return LabelledFile(self.files[path].judged(None).with_fate("skipped", "outside the split folders"))
        return LabelledFile(self.files[path], given_split=place[0])

    def _no_file(self, row: int, fate: str, reason: str) -> LabelledFile:
        return LabelledFile(File(f"{self.table.name}:{self.table.rows[row][0]}/", fate=fate, reason=reason))

    def labelled(self) -> list[LabelledFile]:
        labels, groups = self._names(self.columns.label), self._names(self.columns.group)
        joined: dict[str, tuple[int, LabelledFile]] = {}
        others = []
        for row, path in enumerate(self.paths):
            if path is None:
                reason = f"no file for the row: {self._at(row)} has {self.keys[row]!r}"
                others.append(self._no_file(row, "rejected", reason))
                continue
            file, _, split, _, _ = self._in_folder(path)
            features = features_of(self.features, (values[row] for values in self.kept))
            item = LabelledFile(file, labels[row] or None, self.splits[row] or split, groups[row] or None, features)
            first, earlier = joined.setdefault(path, (row, item))
            if first == row:
                continue
            others.append(self._no_file(row, "skipped", f"repeated row: {self._at(row)} repeats {self._at(first)}"))
            if earlier[1:] != item[1:]:
                reason = f"two rows that disagree: {self._at(first)} and {self._at(row)}"
                if labels[first] != labels[row]:
                    reason = f"two labels: {labels[first]!r} on {self._at(first)}, {labels[row]!r} on {self._at(row)}"
                joined[path] = first, earlier._replace(file=earlier.file.with_fate("rejected", reason))
        self.warnings += names.lookalikes(set(labels.values()) - {""}) + stray_label([*labels.values()], self._where)
        return [*self._with_files(joined), *others]

    def _with_files(self, joined: dict[str, tuple[int, LabelledFile]]) -> Iterator[LabelledFile]:
        """Every file. A held-out split without a single label is unlabelled; elsewhere a missing label is a fault."""
        with_labels = {None, "train", *(item.given_split for _, item in joined.values() if item.class_name)}
        unlabelled = set()
        for path in self.files:
            row, item = joined.get(path) or (None, self._in_folder(path))
            if not item.class_name and item.given_split not in with_labels:
                unlabelled.add(str(item.given_split))
                item = item._replace(features=item.features or features_of(self.features, [None] * len(self.kept)))
            elif row is None:
                item = item._replace(file=item.file._replace(reason=item.file.reason or _NO_ROW))
            elif self.columns.label and not item.class_name:
                item = item._replace(file=item.file.with_fate("rejected", f"empty label: {self._at(row)}"))
            elif self.columns.split and not item.given_split:
                item = item._replace(file=item.file.with_fate("rejected", f"empty split: {self._at(row)}"))
            yield item
        if self.columns.label:
            self.warnings += [
                f"The table has no label for the {s} split, so it is unlabelled." for s in sorted(unlabelled)
            ]


class LabelledByTable(ImageFiles):
    """The join runs on the driver for its errors and warnings, and again on a worker, since it is too big to pickle."""

    def __init__(self, tree: Tree, options: SourceOptions) -> None:
        super().__init__(tree)
        self.options = options
        join = _Join(tree, options)
        self.all_numbers = all(item.class_name.isdecimal() for item in join.labelled() if item.class_name)
        self.features, self.grouped, self.warnings = join.features, bool(join.columns.group), join.warnings

    def parts(self) -> Iterator[list[LabelledFile]]:
        join = _Join(self.tree, self.options)
        if (join.features, bool(join.columns.group)) != (self.features, self.grouped):
            raise ShardwrightError(f"The columns of {self.options.labels} changed during the build. Run it again.")
        return self.in_parts(join.labelled())

    def scan(self, part: list[LabelledFile]) -> Iterator[pa.Table]:
        labelled = []
        for item, file in zip(part, self.tree.describe([item.file for item in part]), strict=True):
            if item.file.reason == _NO_ROW:  # a file that is skipped anyway keeps its own reason
                file = file if file.fate == "skipped" else file._replace(fate="skipped", reason=_NO_ROW)
            elif item.class_name and file.reason == "not a picture":
                file = file._replace(fate="rejected")
            labelled.append(item._replace(file=file))
        return self.chunks(labelled)
