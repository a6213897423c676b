"""Each file in a source that looks like labels is used or mentioned. Flags are tried before they are suggested."""

import functools
import glob
import os
import re
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple

from natsort import natsorted

from shardwright import storage
from shardwright.errors import ShardwrightError, brief
from shardwright.options.labels import entries, label_tables
from shardwright.options.source import SourceOptions
from shardwright.sources.base import Source
from shardwright.sources.columns import LABEL_COLUMNS, plain
from shardwright.sources.doubts import Doubt
from shardwright.sources.files import Tree, names
from shardwright.sources.layouts.levels import FolderMeaning, find_layout
from shardwright.sources.layouts.survey import Survey, UnclearLayout
from shardwright.sources.tables.annotated import by_table
from shardwright.sources.tables.doubts import UnclearLabel, likely_separator
from shardwright.sources.tables.join import JoinedTables
from shardwright.sources.tables.matching import Listing, MatchedTable, split_of_name
from shardwright.sources.tables.search import find_label_files

COLUMN_OPTIONS = ("key_column", "label_column", "split_column", "group_column", "keep_columns")
TASK_OPTIONS = ("multi_label", "target", "arrays")

_CONVENTIONAL = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "_classes.csv", "dataset.json", "labels.json")
_BATCH = re.compile(r"0\d{2,}|(batch|part|images?|imgs?|data|shard|chunk|folder)[_ -]?\d*", re.IGNORECASE)
_MOST_TRIED = 8  # tables, since each trial is a whole join
_SPLIT_WORDS = re.compile(r"train(ing)?|val(id(ation)?)?|test(ing)?|dev|[_ -]")
_SPLIT_ORDER = {"train": 1, "validation": 2, "test": 3}


def _as_typed(path: str) -> str:
    return path if storage.is_remote(path) else path.removeprefix(os.path.join(os.getcwd(), ""))


def _spelt(flags: Sequence[tuple[str, str]]) -> str:
    return " ".join(f"{flag} {value}" for flag, value in flags)


class _TrialRank(NamedTuple):
    """Tables are tried in the order of these fields."""

    depth: int
    scope: int  # 0 for a table of all images, 1 for one split's, 2 for a text file that names no split
    family: str  # the name without its split, so that train1, val1 and test1 come before train2
    not_text: bool
    joins_two_splits: bool  # as trainval does, which comes after train and val
    split: int


def _trial_rank(path: str) -> _TrialRank:
    name = path.rpartition("/")[2]
    stem, _, ending = name.lower().rpartition(".")
    split = split_of_name(name)
    unsplit_scope = 2 if ending == "txt" else 0
    return _TrialRank(
        depth=path.count("/"),
        scope=1 if split else unsplit_scope,
        family=_SPLIT_WORDS.sub("", stem),
        not_text=ending != "txt",
        joins_two_splits=bool(split and re.search("train.?val", stem)),
        split=_SPLIT_ORDER[split] if split else 0,
    )


def _one_to_one(pairs: set[tuple[str | None, str | None]]) -> bool:
    return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def _lacks_class_folders(join: JoinedTables) -> bool:
    """Whether the folders of the table's files are only those of splits and of numbered batches."""
    pairs = set()
    for folder, label in {(path.rpartition("/")[0], row.label) for path, row in join.rows.items()}:
        pairs.add(("/".join(step for step in folder.split("/") if not split_of_name(step)), label))
    folders = {folder for folder, _ in pairs}
    if len(folders) == 1:
        return True
    # Classes are numbered too, so such folders yield only to a column that says it is the label, and differs.
    titled = all(t.columns.one_hot or plain(t.columns.label or "") in LABEL_COLUMNS for t in join.tables)
    unnumbered = {
        tuple(step for step in folder.split("/") if step and not _BATCH.fullmatch(step)) for folder in folders
    }
    return len(unnumbered) == 1 and titled and not _one_to_one(set(pairs))


def _adds_nothing(table: MatchedTable, now: Callable[[str], FolderMeaning | None]) -> bool:
    """Whether the table's files have its splits already, and its classes, if only under other names."""
    pairs: set[tuple[str | None, str | None]] = set()
    for row in table.matched:
        place = now(str(table.paths[row]))
        if place is None or (table.splits[row] or table.given.named_split) not in (None, place.split):
            return False
        pairs.add((table.labels[row], place.class_name))
    return not table.labelled or (_one_to_one(pairs) and all(b for _, b in pairs))


def _fits(trial: JoinedTables, best: JoinedTables | None) -> bool:
    """Whether the last table goes with the others: it is no other fold, nor another labelling of the same images."""
    table, earlier = trial.tables[-1], best.rows if best else {}
    gives_split = table.columns.split or table.given.named_split
    rivals = sum(
        path in trial.conflicts or bool(gives_split and earlier[path].split) for path in table.paths if path in earlier
    )
    return 10 * rivals <= len(table.matched)


class _LabelFiles:
    def __init__(self, tree: Tree, options: SourceOptions) -> None:
        self.tree, self.options = tree, options
        self.tables = find_label_files(tree)
        self.split_warnings: list[Doubt] = []  # from tables that only repeat the folders, found by `mentions`

    @functools.cached_property
    def listing(self) -> Listing:
        return Listing(self.tree)

    def _full(self, path: str) -> str:
        return storage.join(self.tree.path, path)

    def _with(self, options: SourceOptions, paths: Sequence[str]) -> SourceOptions:
        given = [str(entry) for _, entry in entries(options.labels)]
        return options.model_copy(update={"labels": (*given, *map(self._full, paths))})

    def conventional(self) -> JoinedTables | None:
        """The join with the tables that a convention names, if they plainly have classes and the folders have none."""
        by_folder = {
            path.rpartition("/")[0]: path
            for name in reversed(_CONVENTIONAL)
            for path in self.tables
            if path.rpartition("/")[2].lower() == name
        }
        if not by_folder or self.options.layout or self.options.label_pattern:
            return None
        asked = any(getattr(self.options, name) for name in (*COLUMN_OPTIONS, *TASK_OPTIONS))
        try:
            join = JoinedTables(self.listing, self._with(self.options, sorted(by_folder.values())))
        except ShardwrightError:
            if asked:
                raise
            return None
        clear = join.has_labels and not any(table.doubts for table in join.tables)
        # A dataset that was built without the table keeps its splits, until a flag asks for the table's.
        samples = {join.items[path].given_split: path for path in join.rows if path not in join.conflicts}
        moves = self.tree.read_otherwise({path: split for split, path in samples.items() if split})
        return join if asked or (clear and _lacks_class_folders(join) and not moves) else None

    def _placed(self, join: JoinedTables | None) -> Callable[[str], FolderMeaning | None]:
        """Where the reading at hand puts a file."""
        if join:
            read = {path: item for path, item in join.items.items() if not item.file.reason}
            return lambda path: FolderMeaning(read[path].given_split, read[path].class_name) if path in read else None
        try:
            place = functools.cache(find_layout(self.tree, self.options.layout, classed=True).place)
        except ShardwrightError:
            return lambda path: None
        return lambda path: place(path.rpartition("/")[0])

    def _try(self, options: SourceOptions, path: str) -> JoinedTables:
        """The join with one more table, and with the likeliest label column and separator if it needs them."""
        options = self._with(options, [path])
        try:
            join = JoinedTables(self.listing, options)
        except UnclearLabel as error:
            if options.label_column or not error.guess:
                raise
            join = JoinedTables(self.listing, options.model_copy(update={"label_column": error.guess}))
        found = not join.task.features and likely_separator(join.tables[-1].labels.values())
        return JoinedTables(self.listing, join.options.model_copy(update={"multi_label": found[0]})) if found else join

    def unused(self, join: JoinedTables | None) -> list[str]:
        used = {os.path.realpath(table.given.path) for table in join.tables} if join else set()
        return natsorted((path for path in self.tables if os.path.realpath(self._full(path)) not in used), _trial_rank)

    def mentions(self, join: JoinedTables | None) -> list[Doubt]:
        """At most two warnings: one of the tables that would work, and one of the others."""
        if self.options.label_pattern or self.options.layout == "none":
            return []
        unused, best = self.unused(join), join
        usable: list[str] = []
        causes: dict[str, str] = {}  # why each of the others is not suggested, where that can be said
        for path in unused[:_MOST_TRIED]:
            try:
                trial = self._try(best.options if best else self.options, path)
            except ShardwrightError as error:
                causes[path] = "" if isinstance(error, UnclearLayout) else brief(error.problem)
                continue
            table = trial.tables[-1]
            gives_split = table.columns.split or table.given.named_split
            if len(table.table.columns) > 1 and not (table.labelled or gives_split):
                causes[path] = ""  # it says something, but neither labels nor splits
            elif best and best.has_labels and not any(earlier.labelled for earlier in trial.tables[:-1]):
                causes[path] = ""  # the column that was guessed for it would cost the others their labels
            elif _adds_nothing(table, self._placed(best)):
                self.split_warnings += trial.split_warnings(self._flags(trial))
            elif table.doubts:
                causes[path] = f"{table.doubts[0].text} To read it all the same, give {_spelt(self._flags(trial))}."
            elif not _fits(trial, best) or 10 * len(table.matched) < len(table.paths):
                causes[path] = ""
            else:
                best, usable = trial, [*usable, path]
        warnings = [self._suggestion(best, usable)] if best and usable else []
        if others := [*causes, *unused[_MOST_TRIED:]]:
            cause = next((f" {cause}" for cause in causes.values() if cause), "")
            silence = Survey(self.tree).exclude_flags(map(glob.escape, others)) if len(others) <= 4 else "--exclude"
            text = (
                f"{names.some(others)} may hold labels, but {'are' if len(others) > 1 else 'is'} not read.{cause} "
                f"A table is read with --labels. If that is not wanted, give {silence}."
            )
            warnings.append(Doubt(text, ("--labels", "--exclude")))
        return warnings

    def _flags(self, join: JoinedTables) -> list[tuple[str, str]]:
        """The flags that give this join, each with its value as a shell needs it."""
        given = label_tables(join.options.labels)
        flags = [("--labels", shlex.quote((f"{split}=" if split else "") + _as_typed(path))) for split, path in given]
        if join.options.label_column != self.options.label_column:
            flags.append(("--label-column", shlex.quote(str(join.options.label_column))))
        if join.options.multi_label != self.options.multi_label:
            flags.append(("--multi-label", f"'{join.options.multi_label}'"))
        return flags

    def _suggestion(self, join: JoinedTables, paths: list[str]) -> Doubt:
        what = "labels" if any(table.labelled for table in join.tables[-len(paths) :]) else "splits"
        verb, it = ("are", "them") if len(paths) > 1 else ("is", "it")
        flags = self._flags(join)
        text = f"{names.some(paths)} {verb} not read. To take the {what} from {it}, give {_spelt(flags)}."
        if join.options.label_column != self.options.label_column:
            text += " That column is a guess among several."
        return Doubt(text, tuple(flag for flag, _ in flags))


def open_with_tables(tree: Tree, options: SourceOptions, by_path: Callable[[], Source]) -> Source:
    """The images labelled by the given or conventional tables, or else `by_path`, with a word on the other tables."""
    evidence = _LabelFiles(tree, options)
    join = JoinedTables(evidence.listing, options) if options.labels else evidence.conventional()
    try:
        source = by_table(tree, join) if join else by_path()
    except ShardwrightError as error:
        if not (mentions := evidence.mentions(None)):
            raise
        raise ShardwrightError(str(error), str(mentions[0]), flags=(*error.flags, *mentions[0].flags)) from error
    source.remarks.doubts += evidence.mentions(join)
    source.remarks.split_doubts = source.remarks.split_doubts or evidence.split_warnings[:1]
    used = [table.given.path.removeprefix(f"{tree.path}/") for table in join.tables] if join else []
    source.remarks.label_files = dict.fromkeys(used, True) | dict.fromkeys(evidence.unused(join), False)
    return source
