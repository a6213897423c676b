"""Each file in a source that looks like labels is used or mentioned. Flags are tried before they are suggested."""

import functools
import os
import re
import shlex
from collections.abc import Callable, Sequence

from natsort import natsorted

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.options.labels import entries, label_tables
from shardwright.options.source import SourceOptions
from shardwright.sources.base import Source
from shardwright.sources.files import Tree, names
from shardwright.sources.layouts.levels import find_layout
from shardwright.sources.tables.doubts import UnclearLabel
from shardwright.sources.tables.join import Join, LabelledByTable
from shardwright.sources.tables.matching import Listing, split_of_name
from shardwright.sources.tables.search import find_label_files

COLUMN_OPTIONS = ("key_column", "label_column", "split_column", "group_column", "keep_columns")

Place = tuple[str | None, str | None]  # split and class

_CONVENTIONAL = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "_classes.csv", "dataset.json", "labels.json")
_BATCH = re.compile(r"0\d{2,}|(batch|part|images?|imgs?|data|shard|chunk|folder)[_ -]?\d*", re.IGNORECASE)
_MOST_TRIED = 8  # tables, since each trial is a whole join
_SPLIT_ORDER = {"train": 1, "validation": 2, "test": 3}


def _as_typed(path: str) -> str:
    return path if storage.is_remote(path) else path.removeprefix(os.path.join(os.getcwd(), ""))


def _trial_order(paths: Sequence[str]) -> list[str]:
    """Tables that go together come together: train1, val1 and test1 before train2, and train before trainval."""

    def key(path: str) -> tuple[int, list[str], int, int]:
        name = path.rpartition("/")[2]
        return path.count("/"), re.findall(r"\d+", name), _SPLIT_ORDER.get(split_of_name(name) or "", 4), len(name)

    return natsorted(paths, key=key)


def _has_class_folders(paths: Sequence[str]) -> bool:
    """Whether the files lie in several folders, other than those of splits and of numbered batches."""
    folders = {path.rpartition("/")[0] for path in paths}
    kept = (
        [step for step in folder.split("/") if not split_of_name(step) and not _BATCH.fullmatch(step)]
        for folder in folders
    )
    return len({tuple(filter(None, steps)) for steps in kept}) > 1


def _adds_nothing(trial: Join, now: Callable[[str], Place | None]) -> bool:
    """Whether the last table's files have its splits already, and its classes, if only under other names."""
    pairs = set()
    for path in filter(None, trial.tables[-1].paths):
        item, place = trial.items[path], now(path)
        if place is None or item.given_split not in (None, place[0]):
            return False
        pairs.add((item.class_name, place[1]))
    one_to_one = len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
    return all(a is None for a, _ in pairs) or (one_to_one and all(b for _, b in pairs))


class _Evidence:
    def __init__(self, tree: Tree, options: SourceOptions) -> None:
        self.tree, self.options = tree, options
        self.tables = find_label_files(tree)

    @functools.cached_property
    def listing(self) -> Listing:
        return Listing(self.tree)

    def _full(self, path: str) -> str:
        return storage.join(self.tree.path, path)

    def _with(self, options: SourceOptions, paths: Sequence[str]) -> SourceOptions:
        given = [str(entry) for _, entry in entries(options.labels)]
        return options.model_copy(update={"labels": (*given, *map(self._full, paths))})

    def conventional(self) -> Join | None:
        """The join with the tables that a convention names, if they plainly have classes and the folders have none."""
        by_folder = {
            path.rpartition("/")[0]: path
            for name in reversed(_CONVENTIONAL)
            for path in self.tables
            if path.rpartition("/")[2].lower() == name
        }
        if not by_folder or self.options.layout or self.options.label_pattern:
            return None
        asked = any(getattr(self.options, name) for name in COLUMN_OPTIONS)
        try:
            join = Join(self.listing, self._with(self.options, sorted(by_folder.values())))
        except ShardwrightError:
            if asked:
                raise
            return None
        plain = join.has_labels and not any(table.doubts for table in join.tables)
        return join if asked or (plain and not _has_class_folders(list(join.rows))) else None

    def _placed(self, join: Join | None) -> Callable[[str], Place | None]:
        """Where the reading at hand puts a file."""
        if join:
            items = join.items
            return lambda p: (
                None if p not in items or items[p].file.reason else (items[p].given_split, items[p].class_name)
            )
        try:
            place = functools.cache(find_layout(self.tree, self.options.layout, classed=True).place)
        except ShardwrightError:
            return lambda path: None
        return lambda path: place(path.rpartition("/")[0])

    def _try(self, options: SourceOptions, path: str) -> Join:
        """The join with one more table, and with the likeliest label column if it needs one."""
        options = self._with(options, [path])
        try:
            return Join(self.listing, options)
        except UnclearLabel as error:
            if options.label_column or "only one left" in error.problem or not error.choices:
                raise
            return Join(self.listing, options.model_copy(update={"label_column": error.choices[0]}))

    def unused(self, join: Join | None) -> list[str]:
        used = {os.path.realpath(table.given.path) for table in join.tables} if join else set()
        return _trial_order([path for path in self.tables if os.path.realpath(self._full(path)) not in used])

    def mentions(self, join: Join | None) -> list[str]:
        """At most two warnings: one of the tables that would work, and one of the others."""
        if self.options.label_pattern or self.options.layout == "none":
            return []
        unused, now = self.unused(join), functools.cache(lambda: self._placed(join))
        best, usable, others, cause = join, [], unused[_MOST_TRIED:], ""
        for path in unused[:_MOST_TRIED]:
            try:
                trial = self._try(best.options if best else self.options, path)
            except ShardwrightError as error:
                others.append(path)
                cause = cause or f" ({getattr(error, 'problem', str(error)).partition('. ')[0].rstrip('.')})"
                continue
            table = trial.tables[-1]
            clashes = len(trial.conflicts) - (len(best.conflicts) if best else 0)
            if not (usable or clashes) and _adds_nothing(trial, now()):
                continue
            if table.doubts or 10 * clashes > len(table.matched) or 10 * len(table.matched) < len(table.paths):
                others.append(path)
            elif table.labelled or not _adds_nothing(trial, now()) or table.given.named_split:
                best, usable = trial, [*usable, path]
        warnings = [self._suggestion(best, usable)] if best and usable else []
        if others:
            warnings.append(
                f"{names.some(others)} may hold labels, but {'are' if others[1:] else 'is'} not read{cause}. "
                "A table is read with --labels, and --exclude leaves it unmentioned."
            )
        return warnings

    def _suggestion(self, join: Join, paths: list[str]) -> str:
        given = label_tables(join.options.labels)
        flags = [f"--labels {shlex.quote((f'{split}=' if split else '') + _as_typed(path))}" for split, path in given]
        if join.options.label_column != self.options.label_column:
            flags.append(f"--label-column {shlex.quote(str(join.options.label_column))}")
        what = "labels" if any(table.labelled for table in join.tables[-len(paths) :]) else "splits"
        verb, it = ("are", "them") if paths[1:] else ("is", "it")
        return f"{names.some(paths)} {verb} not read. To take the {what} from {it}, give {' '.join(flags)}."


def open_with_tables(tree: Tree, options: SourceOptions, by_path: Callable[[], Source]) -> Source:
    """The images labelled by the given or conventional tables, or else `by_path`, with a word on the other tables."""
    evidence = _Evidence(tree, options)
    join = Join(evidence.listing, options) if options.labels else evidence.conventional()
    try:
        source = LabelledByTable(tree, join) if join else by_path()
    except ShardwrightError as error:
        raise ShardwrightError(" ".join([str(error), *evidence.mentions(None)[:1]])) from None
    source.warnings = [*source.warnings, *map(names.as_unicode, evidence.mentions(join))]
    used = [table.given.path.removeprefix(f"{tree.path}/") for table in join.tables] if join else []
    source.label_files = dict.fromkeys(used, True) | dict.fromkeys(evidence.unused(join), False)
    return source
