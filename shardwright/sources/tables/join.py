"""Image files with label tables: what the tables, and failing them the folders, say about each file."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from shardwright.errors import ShardwrightError
from shardwright.format.splits import TRAIN
from shardwright.labels.tasks.multi_label import MultiLabel
from shardwright.options.labels import label_tables
from shardwright.options.source import SourceOptions
from shardwright.sources.columns import features_of
from shardwright.sources.doubts import Doubt, lookalikes
from shardwright.sources.files import File, Tree, names
from shardwright.sources.files.trees import NOT_AN_IMAGE
from shardwright.sources.layouts.companions import mask_doubts
from shardwright.sources.layouts.images import ImageFiles, LabelledFile
from shardwright.sources.layouts.levels import FolderLayout, find_layout
from shardwright.sources.layouts.survey import Survey
from shardwright.sources.row_annotations import task_of
from shardwright.sources.tables.label_sets import joined, parted, shown
from shardwright.sources.tables.label_table import KeptColumn, kept_type
from shardwright.sources.tables.matching import GivenTable, Listing, MatchedTable, split_of_name

_NO_ROW = "no row in the label table"


class _Row(NamedTuple):
    """What a row says about its file."""

    table: MatchedTable
    number: int
    label: str | None
    split: str | None
    group: str | None
    kept: tuple[object, ...]

    @property
    def besides_label(self) -> tuple[object, ...]:
        return self.split, self.group, *self.kept


def _given(options: SourceOptions) -> list[GivenTable]:
    """The tables, each named by as much of its path as tells it from the others."""
    entries = label_tables(options.labels)
    steps = [path.split("/") for _, path in entries]
    if twice := [path for path, count in Counter(path for _, path in entries).items() if count > 1]:
        raise ShardwrightError(f"--labels gives {twice[0]} twice.", "Give each table once.")
    apart = len({tuple(path[:-1]) for path in steps}) > 1  # a folder that holds them all is no table's split
    given = []
    for (split, path), own in zip(entries, steps, strict=True):
        depth = next(n for n in range(1, len(own) + 1) if sum(other[-n:] == own[-n:] for other in steps) == 1)
        named = split_of_name(own[-1]) or (split_of_name(own[-2]) if apart else None)
        given.append(GivenTable(path, names.as_unicode("/".join(own[-depth:])), split, named))
    return given


def _matched(listing: Listing, options: SourceOptions) -> list[MatchedTable]:
    """The widest table is matched first, since the others may lack some of its columns."""
    given = _given(options)
    tables: dict[GivenTable, MatchedTable] = {}
    others: set[str] | None = None
    for entry in sorted(given, key=lambda entry: -len(listing.table(entry.path, entry.name, options).columns)):
        table = tables[entry] = MatchedTable(listing, entry, options, others)
        others = {*(others or ()), *table.table.columns} - {table.columns.label or "", *table.columns.one_hot}
    return [tables[entry] for entry in given]


class JoinedTables:
    """Holds every table and every file's name in memory."""

    def __init__(self, listing: Listing, options: SourceOptions) -> None:
        self.tree, self.options = listing.tree, options
        self.tables = _matched(listing, options)
        self.files = listing.files | {file.path: file for table in self.tables for file in table.outside}
        self.has_labels = any(table.labelled for table in self.tables)
        kept = self.tree.context.task if any(table.sets is not None for table in self.tables) else None
        self.task = task_of(options, kept, several=any(table.has_several for table in self.tables))
        self._several = isinstance(self.task, MultiLabel)
        self.grouped = any(table.columns.group for table in self.tables)
        self.warnings: list[Doubt] = []
        self.place = functools.cache(self._layout().place)
        self.warnings += [warning for table in self.tables for warning in table.warnings]
        self.warnings += next((table.doubts for table in self.tables if table.doubts), [])
        self.features: dict[str, str] = {}
        self._kept: list[list[object]] = []  # for each feature, its values in the rows with a file of all tables
        for number, name in enumerate(options.keep_columns):
            shares = [KeptColumn(table.table, table.columns.kept[number], table.matched) for table in self.tables]
            kept_as = kept_type(shares)
            self.features[name] = kept_as.kind
            self._kept.append([value for share in shares for value in share.values(kept_as)])
            self.warnings += kept_as.warnings
        self.rows: dict[str, _Row] = {}
        self.conflicts: dict[str, str] = {}  # the reason, by file
        self._two_labels: set[str] = set()  # the files among them whose rows have different labels
        self._overlapping: set[MatchedTable] = set()
        without_files = list(self._merge_rows())
        self.items = self._items()
        self.labelled = [*self.items.values(), *without_files]
        classes = {name for item in self.items.values() if not options.target for name in parted(item.class_name)}
        self.warnings += [*lookalikes(classes), *self._row_doubts()]
        declared = [name for table in self.tables for name in table.classes]
        declared += [name for table in self.tables for name in table.flagged if name in classes or self._several]
        self.classes = list(dict.fromkeys(declared)) if declared and not options.target else None

    def _row_doubts(self) -> list[Doubt]:
        """Of tables that have no label at all, or a row for each label of an image."""
        if self._several and self.has_labels and not any(row.label for row in self.rows.values()):
            text = "No row of the table has a label, so the dataset has no classes. Check --label-column."
            return [Doubt(text, ("--label-column",))]
        if self.options.multi_label:
            return [warning for table in self.tables if self._adds_up(table) for warning in table.absence_doubts()]
        twice = len(self._two_labels)
        if self.task.features or twice < 2 or 20 * twice < len(self.rows):
            return []
        text = f"{twice:,} images have rows with different labels. For several labels an image, give --multi-label '|'."
        return [Doubt(text, ("--multi-label",))]

    def _adds_up(self, table: MatchedTable) -> bool:
        """Whether it has a row for each label, so that an image's rows complete each other."""
        return bool(self.options.multi_label and table.columns.label) and not any(len(s) > 1 for s in table.sets or ())

    def _split_of(self, table: MatchedTable) -> str | None:
        """A table's name gives its split if there are several, or if it says nothing else."""
        by_name = len(self.tables) > 1 or not (table.labelled or self.options.label_column)
        return None if table.columns.split else table.given.split or (table.given.named_split if by_name else None)

    def _layout(self) -> FolderLayout:
        if all(table.columns.split for table in self.tables):
            return FolderLayout(())
        try:
            layout = find_layout(self.tree, self.options.layout, classed=False)
        except ShardwrightError:
            if self.options.layout or not all(table.given.split or table.given.named_split for table in self.tables):
                raise
            return FolderLayout(())
        if "class" not in (self.options.layout or ""):
            self.warnings += layout.warnings
        return layout

    def _merge_rows(self) -> Iterator[LabelledFile]:
        """Fills `rows` and `conflicts`, and yields an input for each row that has no file of its own."""
        kept = zip(*self._kept, strict=True)
        for table in self.tables:
            split, adds_up = self._split_of(table), self._adds_up(table)
            for number, path in enumerate(table.paths):
                key, at = f"{table.given.name}:{table.table.rows[number][0]}/", table.at(number)
                if path is None:
                    reason = f"no file for the row: {at} has {table.keys[number]!r}"
                    yield LabelledFile(File(key, fate="rejected", reason=reason))
                    continue
                label, group = table.labels[number] or None, table.groups[number] or None
                row = _Row(table, number, label, table.splits[number] or split, group, next(kept, ()))
                if (first := self.rows.setdefault(path, row)) is row:
                    continue
                earlier = first.table.at(first.number)
                if first.table is table and adds_up and label not in parted(first.label):
                    label = joined([*parted(first.label), *parted(label)]) or None
                    first = self.rows[path] = first._replace(label=label)
                    agree = first.besides_label == row.besides_label
                elif first.table is table:
                    label = first.label if adds_up else label
                    yield LabelledFile(File(key, fate="skipped", reason=f"repeated row: {at} repeats {earlier}"))
                    agree = first.besides_label == row.besides_label
                else:
                    earlier, at = f"{first.table.given.name} {earlier}", f"{table.given.name} {at}"
                    agree = self._complete(path, first, row)
                if first.label != label and (first.table is table or (first.label and label)):
                    self.conflicts[path] = f"two labels: {shown(first.label)} on {earlier}, {shown(label)} on {at}"
                    self._two_labels.add(path)
                elif not agree:
                    self.conflicts[path] = f"two rows that disagree: {earlier} and {at}"

    def _complete(self, path: str, first: _Row, row: _Row) -> bool:
        """Lets a row of another table fill the gaps in a file's row, and says whether the two agree otherwise."""
        self._overlapping |= {first.table, row.table}
        pairs = list(zip((first.label, *first.besides_label), (row.label, *row.besides_label), strict=True))
        label, split, group, *kept = (b if a in (None, "") else a for a, b in pairs)
        self.rows[path] = first._replace(label=label, split=split, group=group, kept=tuple(kept))  # type: ignore[arg-type]
        return all(a == b or a in (None, "") or b in (None, "") for a, b in pairs)

    def _folder_split(self, path: str) -> str | None:
        place = None if names.leaves_source(path) else self.place(path.rpartition("/")[0])
        return place.split if place else None

    def _item(self, path: str, tables_split: bool) -> LabelledFile:
        """A file with what its row says, and else with the split of its folder."""
        file, row = self.files[path], self.rows.get(path)
        if not ((row and row.split) or names.leaves_source(path) or self.place(path.rpartition("/")[0])):
            file = file.judged(None).with_fate("skipped", "outside the split folders")
        if not row:
            return LabelledFile(file, given_split=self._folder_split(path))
        split = row.split or self._folder_split(path)
        if path in self.conflicts:
            file = file.with_fate("rejected", self.conflicts[path])
        elif not split and tables_split and not row.table.columns.split:
            if row.table in self._overlapping:
                file = file.with_fate("skipped", "in none of the split lists")
            else:  # beside train.csv, extra.csv is a split of its own: it never joins train unasked
                split = names.own_split(row.table.given.name.rpartition("/")[2])
        return LabelledFile(file, row.label, split, row.group, features_of(self.features, row.kept))

    def _folder_classes(self, wanted: dict[str | None, list[str]]) -> dict[str, str]:
        """The class that its folder gives each of these files, in the splits where the folders are classes."""
        asked = "class" in (self.options.layout or "")
        if self.options.label_column == "none" or self.options.target or not wanted:
            return {}
        try:
            layout = find_layout(self.tree, self.options.layout if asked else None, classed=True)
        except ShardwrightError:
            if asked or not self.has_labels:
                raise
            return {}
        if not self.has_labels:
            self.warnings += [warning for warning in layout.warnings if warning not in self.warnings]
        place, known = functools.cache(layout.place), {n for row in self.rows.values() for n in parted(row.label)}
        classes: dict[str, str] = {}
        for split, paths in wanted.items():
            places = {path: place(path.rpartition("/")[0]) for path in paths}
            found = {path: own.class_name for path, own in places.items() if own and own.class_name}
            folders = set(found.values())
            if asked or not self.has_labels or folders & known:
                classes |= found
            elif split == TRAIN and len(folders) > 1:
                levels = "/".join(layout.levels)
                raise ShardwrightError(
                    f"No table has the train split, and its folders ({names.some(sorted(folders))}) are none of the "
                    f"table's classes ({names.some(sorted(known))}).",
                    f"Give --labels for train too, or --layout '{levels}' if the folders are classes all the same.",
                )
        return classes

    def _items(self) -> dict[str, LabelledFile]:
        """Every file. A held-out split without a single label is unlabelled; elsewhere a missing label is a fault."""
        tables_split = any(row.split for row in self.rows.values())
        items = {path: self._item(path, tables_split) for path in self.files}
        with_labels = {items[path].given_split for path, row in self.rows.items() if row.label}
        # A file without a row was left out on purpose if others of its split have one.
        listed = with_labels | {self._folder_split(path) for path, row in self.rows.items() if row.label or row.split}
        wanted: dict[str | None, list[str]] = {}
        for path, item in items.items():
            open_to_folders = item.given_split not in (with_labels if path in self.rows else {None, *listed})
            if open_to_folders and not (names.leaves_source(path) or names.named_as_side_file(path)):
                wanted.setdefault(item.given_split, []).append(path)
        classes = self._folder_classes(wanted)
        if "class" in (self.options.layout or "") and not classes:
            raise ShardwrightError(
                f"--layout {self.options.layout} takes the labels from folders: drop it, or the other labels."
            )
        with_labels |= {None, TRAIN, *(items[path].given_split for path in classes)}
        no_values = features_of(self.features, [None] * len(self.features))
        unlabelled, unlisted = set(), []
        for path, item in items.items():
            row, file = self.rows.get(path), item.file
            if path in classes:
                item = item._replace(class_name=classes[path], features=item.features or no_values)
            elif not item.class_name and item.given_split not in (with_labels if row else with_labels | listed):
                unlabelled.add(str(item.given_split))
                item = item._replace(features=item.features or no_values)
            elif row is None:
                file = file._replace(reason=file.reason or _NO_ROW)
                unwanted = file.fate or names.is_clutter(path) or self.tree.left_out(path)
                if self.tree.named_as_image(path) and not unwanted:
                    unlisted.append(path)
            elif (self.has_labels or classes) and not (item.class_name or (self._several and row.table.labelled)):
                lacking = "target" if self.options.target else "label"
                file = file.with_fate("rejected", f"empty {lacking}: {row.table.at(row.number)}")
            if row and row.table.columns.split and not item.given_split:
                file = file.with_fate("rejected", f"empty split: {row.table.at(row.number)}")
            items[path] = item._replace(file=file)
        if self.has_labels:
            for split in sorted(unlabelled):
                text = f"The table has no label for the {split} split, so it is unlabelled."
                self.warnings.append(Doubt(text, kind="unlabelled split", subject=split))
        if any(path not in self.rows for path in classes) or unlabelled - {*map(str, listed)}:
            self.warnings += mask_doubts(Survey(self.tree), self.options.layout, bool(classes))
        if unlisted:
            text = f"No table has a row for {len(unlisted):,} of the images, which are skipped: "
            self.warnings.append(Doubt(f"{text}{names.some(unlisted, 2)}."))
        return items

    def split_warnings(self, needed: Sequence[tuple[str, str]] = ()) -> list[Doubt]:
        """`needed` are the flags, with their values, that the remedy needs beside its own."""
        divided = {path for path, item in self.items.items() if item.given_split in (None, TRAIN)}
        return [warning for table in self.tables for warning in table.group_doubts(divided, needed)][:1]


class LabelledByTable(ImageFiles):
    """The join is too big to pickle. A driver that made it for its errors and warnings leaves a worker to repeat it."""

    def __init__(self, tree: Tree, join: JoinedTables) -> None:
        super().__init__(tree)
        self.options, self.classes, self.task = join.options, join.classes, join.task
        self.all_numbers = all(item.class_name.isdecimal() for item in join.labelled if item.class_name)
        self.features, self.grouped, self.remarks.doubts = join.features, join.grouped, join.warnings
        self.remarks.summary = names.splits_summary(item.given_split for item in join.labelled if not item.file.reason)
        self.remarks.split_doubts = join.split_warnings()
        self._at_hand = [join.labelled] if tree.context.scans_here else []

    def parts(self) -> Iterator[list[LabelledFile]]:
        return self.in_parts(self._at_hand.pop() if self._at_hand else self.join_again().labelled)

    def join_again(self) -> JoinedTables:
        join = JoinedTables(Listing(self.tree), self.options)
        if (join.features, join.grouped, join.task) != (self.features, self.grouped, self.task):
            tables = names.some(table.given.path for table in join.tables)
            raise ShardwrightError(f"The columns of {tables} changed during the build.", "Run it again.")
        return join

    def scan(self, part: list[LabelledFile]) -> Iterator[pa.Table]:
        labelled = []
        for item, file in zip(part, self.tree.describe([item.file for item in part]), strict=True):
            if item.file.reason == _NO_ROW:  # a file that is skipped anyway keeps its own reason
                file = file if file.fate == "skipped" else file._replace(fate="skipped", reason=_NO_ROW)
            elif item.class_name and file.reason == NOT_AN_IMAGE:
                file = file._replace(fate="rejected")
            labelled.append(item._replace(file=file))
        return self.chunks(labelled)
