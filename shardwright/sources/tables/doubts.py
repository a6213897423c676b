"""Signs that a column is not what it was taken for: a label that names no classes, or a group that nobody named."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from shardwright.errors import ShardwrightError
from shardwright.sources.columns import LABEL_COLUMNS, plain
from shardwright.sources.doubts import Doubt
from shardwright.sources.files import names
from shardwright.sources.tables.cells import as_number
from shardwright.sources.tables.label_table import LabelTable

_ENOUGH = 8  # rows, below which distinct labels are no sign of anything
_MEASURE = re.compile(r".*(age|score|count|price|weight|height|width|length|size|area|angle|depth|mass|speed)s?")
_OTHER_ROLE = re.compile(r"partition|subset|usage|k?fold|is(train|val|test)\w*|text|caption|prompt|description")
_GROUP = re.compile(
    r"(patient|subject|participant|person|individual|identity|lesion|study|series|case|exam|slide|video|clip|scene"
    r"|sequence|seq|session|specimen|animal|writer|user|photographer)(u?id|instanceuid|no|nr|num|number|name|code)?|pid"
)


class UnclearLabel(ShardwrightError):
    """No column can be taken for the label unasked."""

    guess: str | None = None  # the value of --label-column that is worth a suggestion


def _as_target(columns: Sequence[str]) -> str:
    flags = " or ".join(f"--target {shlex.quote(column)}" for column in columns[:2])
    return flags and f" To predict a number, give {flags}."


def unclear_label(
    problem: str, choices: Sequence[str], *, note: str = "", guess: bool = False, targets: Sequence[str] = ()
) -> UnclearLabel:
    """`note` stands between the problem and the choices."""
    flags = "".join(f"--label-column {shlex.quote(choice)}, or " for choice in choices[:3])
    error = UnclearLabel(
        problem, f"{note} Give {flags}--label-column none for no labels.{_as_target(targets)}".lstrip()
    )
    error.guess = choices[0] if guess and choices else None
    return error


def looks_like_group(column: str) -> bool:
    return bool(_GROUP.fullmatch(plain(column)))


class _OtherContent(NamedTuple):
    """What a column may hold instead of classes."""

    sign: str  # goes on from "the column"
    likely: bool = False  # more likely than not
    measurements: bool = False


def _no_classes(column: str, labels: Sequence[str]) -> _OtherContent | None:
    given = [label for label in labels if label]
    numbers = {label: as_number(label) for label in set(given)}
    values = [number for label in given if (number := numbers[label]) is not None]
    numeric, many = 2 * len(values) > len(given), len(given) >= _ENOUGH
    whole, rising = all(value.is_integer() for value in values), all(b > a for a, b in pairwise(values))
    if numeric and many and whole and rising and values[-1] - values[0] < 2 * len(values):
        return _OtherContent("counts the rows", likely=True)
    if numeric and many and not whole:
        varied = 2 * len(numbers) > len(given) or len(numbers) > 100
        return _OtherContent("holds measurements", likely=varied, measurements=True)
    if numeric and len(numbers) >= _ENOUGH and _MEASURE.fullmatch(plain(column)):
        return _OtherContent("holds measurements", measurements=True)
    if _OTHER_ROLE.fullmatch(plain(column)) or (looks_like_group(column) and plain(column).endswith("id")):
        return _OtherContent("has the title of a group, a split or a caption")
    if many and len(numbers) > 0.9 * len(given):
        return _OtherContent("has another value in nearly every row")
    return None


def likely_labels(table: LabelTable, columns: Iterable[str]) -> list[str]:
    """The columns that could hold classes, those with words first."""
    found = []
    for column in columns:
        if column not in table.nested and not looks_like_group(column) and not _MEASURE.fullmatch(plain(column)):
            values = table.values(column)
            numeric = all(as_number(value) is not None for value in set(values) - {""})
            if len(set(values)) > 1 and not _no_classes(column, values):
                found.append((numeric, column))
    return [column for _, column in sorted(found, key=lambda pair: pair[0])]


def likely_targets(table: LabelTable, columns: Iterable[str]) -> list[str]:
    verdicts = {column: _no_classes(column, table.values(column)) for column in columns if column not in table.nested}
    return [column for column, found in verdicts.items() if found and found.measurements]


def doubt_label(table: str, column: str, labels: Sequence[str]) -> list[Doubt]:
    """Refuses, or warns of, a label column that no flag chose. One that is titled as the label is never refused."""
    if not (found := _no_classes(column, labels)):
        return []
    shown = names.some(map(repr, dict.fromkeys(labels)), 3)
    problem = f"{table}: the column {column!r} {found.sign} ({shown}), so it may hold no classes."
    targets = [column] if found.measurements else []
    if found.likely and plain(column) not in LABEL_COLUMNS:
        raise unclear_label(problem, [column], note="It is the only one left.", targets=targets)
    remedy = f"Give --label-column {shlex.quote(column)} if it does, or --label-column none.{_as_target(targets)}"
    return [Doubt(problem, ("--label-column", "--target") if targets else ("--label-column",), remedy)]


def likely_separator(labels: Iterable[str]) -> tuple[str, str] | None:
    """If the labels are combinations of fewer names, the mark between those, and a label that shows it."""
    distinct = {label for label in labels if label}
    for separator in "|;,+/ ":
        parts = {label: frozenset(p.strip(" []'\"") for p in label.split(separator)) - {""} for label in distinct}
        joined = sorted(label for label in distinct if len(parts[label]) > 1)
        sets, uses = set(parts.values()), Counter(part for found in parts.values() for part in found)
        if separator in "|;":
            signs = [label for label in joined if any(uses[part] > 1 for part in parts[label])]
        else:
            # Names have these marks too, as in "red fox" and "grey fox". A combination is another label and one more.
            alone = {part for found in sets if len(found) == 1 for part in found}
            signs = [
                label
                for label in joined
                if parts[label] <= alone
                or (len(parts[label]) > 2 and any(parts[label] - {p} in sets and uses[p] > 1 for p in parts[label]))
            ]
        if signs and 2 * len(signs) >= len(joined):
            return separator, signs[0]
    return None


def several_in_a_cell(table: str, labels: Iterable[str]) -> list[Doubt]:
    distinct = set(labels) - {""}
    if not (found := likely_separator(distinct)):
        return []
    separator, example = found
    problem = f"{table}: cells such as {example!r} seem to hold several labels, parted by {separator!r}."
    remedy = (
        f"Each of the {len(distinct):,} combinations is taken as a class of its own. For several labels an image, give "
        f"--multi-label '{separator}'."
    )
    return [Doubt(problem, ("--multi-label",), remedy)]


def doubt_group(table: str, column: str, cells: Sequence[str], needed: Sequence[tuple[str, str]]) -> list[Doubt]:
    """A warning if the column ties images together. `needed` are the flags and values that have the table read."""
    sizes = Counter(cell for cell in cells if cell)
    if not 1 < len(sizes) < sizes.total():
        return []
    advised = [*needed, ("--group-column", shlex.quote(column))]
    text = (
        f"{table}: {sizes.total():,} images share {len(sizes):,} values of {column!r}, and --split parts them. To keep "
        f"each in one split, give {' '.join(map(' '.join, advised))}, and --resplit in a rebuild."
    )
    return [Doubt(text, (*(flag for flag, _ in advised), "--resplit"))]
