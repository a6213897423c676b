"""Which row of a label table is its header, and which columns hold the file, label, split and group."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from shardwright.errors import ShardwrightError
from shardwright.format.splits import KNOWN_SPLITS
from shardwright.options.source import SourceOptions
from shardwright.sources.columns import GROUP_COLUMNS, LABEL_COLUMNS, choose, named, plain
from shardwright.sources.files import names
from shardwright.sources.row_annotations import array_columns
from shardwright.sources.tables.cells import as_flags
from shardwright.sources.tables.doubts import likely_labels, likely_targets, looks_like_group, unclear_label
from shardwright.sources.tables.file_ids import FileIds
from shardwright.sources.tables.label_table import LabelTable, Row

_FILE_COLUMNS = ("file", "filename", "filepath", "path", "image", "imagename", "imagepath", "imagefile", "img", "fname")
_ID_COLUMNS = ("id", "imageid", "imgid", "key", "name")
_SPLIT_COLUMNS = ("split", "set", "subset", "partition", "dataset", "usage")
_USUAL = {*_FILE_COLUMNS, *_ID_COLUMNS, *_SPLIT_COLUMNS, *LABEL_COLUMNS, *GROUP_COLUMNS}
_SAMPLE = 2000  # rows


class ColumnRoles(NamedTuple):
    key: str
    label: str | None  # or the target
    split: str | None
    group: str | None
    kept: list[str | None]  # None where this table, one of several, lacks the column
    one_hot: list[str]  # a column of 0 and 1 for each class, in place of `label`
    arrays: list[str | None]  # as `kept`


def find_header(rows: Sequence[Row], ids: FileIds, options: SourceOptions) -> int | None:
    """The header is the row above the data with most of the usual titles, or else the last that is unlike data."""
    flagged = (options.key_column, options.label_column, options.target, options.split_column, options.group_column)
    carried = (*options.keep_columns, *array_columns(options).values())
    titles = _USUAL | {plain(name) for name in (*flagged, *carried) if name and not name.isdecimal()}
    known = [sum(plain(cell) in titles for cell in cells) for _, cells in rows]
    above: list[int] = []
    for at, (_, cells) in enumerate(rows):
        spelt_out = any(map(names.named_as_image, cells))
        names_a_file = spelt_out or any(map(ids.is_file, cells))
        later = {pair for _, other in rows[at + 1 :] for pair in enumerate(other) if pair[1]}
        like_data = names_a_file or any(cell.isdecimal() for cell in cells) or later & set(enumerate(cells))
        if (known[at] >= 2 and not spelt_out) or (known[at] and not like_data):
            above.append(at)
        elif len(cells) > 1 and names_a_file:
            # The data starts here, unless this is a title that mentions a file.
            fits = above and (known[above[-1]] or len(cells) >= len(rows[above[-1]][1]))
            if fits or (not above and max(known[at + 1 : at + 8], default=0) < 2):
                break
        elif len(cells) > 1 and not like_data and not any(known[row] for row in above):
            above.append(at)
    if not above:
        return None
    best = max(known[at] for at in above)
    tied = [at for at in above if known[at] == best]
    return tied[0] if best >= 2 else tied[-1]


def _key_column(table: LabelTable, ids: FileIds, where: str, target: str) -> str:
    never = (*LABEL_COLUMNS, *GROUP_COLUMNS, "unnamed0", "index", *filter(None, [plain(target)]))
    step = max(1, len(table.rows) // _SAMPLE)
    found = {
        column: [
            tuple(ids.matches(cell) or ids.by_end(cell)[1]) if cell else () for cell in table.values(column)[::step]
        ]
        for column in table.columns
        if column not in table.nested and plain(column) not in never
    }
    scores = {column: len(set(files) - {()}) for column, files in found.items()}
    usual = [[column for column in scores if plain(column) in tier] for tier in (_FILE_COLUMNS, _ID_COLUMNS)]
    spelt_out = [column for column in scores if names.named_as_image(table.values(column)[0])]
    for tier in (usual[0], spelt_out, usual[1], list(scores)):
        if best := max((scores[column] for column in tier), default=0):
            # Row numbers match numbered files just as well as their ids do, so a near tie is not decided by the count.
            rivals = [column for column in tier if 2 * scores[column] > best]
            chosen = max(rivals, key=scores.__getitem__)
            if any(a and b and a != b for c in rivals for a, b in zip(found[c], found[chosen], strict=True)):
                raise ShardwrightError(
                    f"{table.name}: the columns {names.some(map(repr, rivals))} all name files.", "Give --key-column."
                )
            return chosen
        if tier and tier in (usual[0], spelt_out):  # plainly the key; the join reports its missing files
            return tier[0]
    if usual[1]:
        return usual[1][0]
    line, cells = table.rows[0]
    raise ShardwrightError(
        f"{table.name}: no column names files under {where}. {table.unit.title()} {line} has "
        f"{names.some(map(repr, cells))}.",
        "Check SOURCE, and the table's separator.",
    )


def _one_hot(table: LabelTable, columns: Sequence[str], asked: bool) -> list[str]:
    """The columns of 0 and 1, if there are several. A stray cell may be in a row of totals, or else is named later."""
    flags = {c: as_flags(table.values(c)) for c in columns if (table.headed or asked) and c not in table.nested}
    found = [c for c, cells in flags.items() if cells.count(None) <= min(2, len(cells) // 4)]
    return found if len(found) > 1 else []


def _unnamed_label(
    table: LabelTable, ids: FileIds, rest: list[str], between: str | None
) -> tuple[str | None, list[str]]:
    """The label or the one-hot columns, among columns of which none is titled as the label."""
    if len(rest) < 2:
        return next(iter(rest), None), []
    one_hot = _one_hot(table, rest, bool(between))
    if one_hot and all(column in one_hot or looks_like_group(column) for column in rest):
        return None, one_hot
    # A column is the label if it repeats the names of folders, as a table for val does those of train.
    plain_columns = [column for column in rest if column not in table.nested]
    values = {column: set(table.values(column)) - {""} for column in plain_columns}
    parted = [c for c in plain_columns if between and not one_hot and any(between in cell for cell in values[c])]
    if len(parted) == 1 or (between and not table.headed and not one_hot):
        return (parted[0], []) if len(parted) == 1 else (None, plain_columns)
    folders = ids.folder_names()
    as_folders = [column for column, found in values.items() if len(found) > 1 and found <= folders]
    if len(as_folders := [c for c in as_folders if not all(map(str.isdecimal, values[c]))]) == 1:
        return as_folders[0], []
    choices = likely_labels(table, rest)
    if one_hot:  # where an image has several of them, they may as well be notes on it
        choices.insert(0 if between or _at_most_one(table, one_hot) else 2, ",".join(one_hot))
    raise unclear_label(
        f"{table.name}: no column is plainly the label. It has {names.some(map(repr, table.columns), 20)}"
        f"{'' if table.headed else ' (numbered, as it has no header)'}.",
        choices,
        # Without titles, columns of numbers may as well be boxes, unless the table is a split's.
        guess=table.headed
        or bool(names.split_in(table.name.replace("trainval", "train")))
        or not all(map(str.isdecimal, values.get(choices[0], ()) if choices else ())),
        targets=likely_targets(table, rest),
    )


def _at_most_one(table: LabelTable, columns: list[str]) -> bool:
    return all(row.count(True) <= 1 for row in zip(*(as_flags(table.values(c)) for c in columns), strict=True))


def find_roles(
    table: LabelTable, ids: FileIds, options: SourceOptions, where: str, others: Collection[str] | None = None
) -> ColumnRoles:
    """`others` has the columns other than labels of wider tables. After those, a table may lack what a flag names."""

    def resolve(name: str | None) -> str | None:
        return name and table.title(name)

    def lacks(name: str | None) -> bool:
        if others is None or not name:
            return False
        return titles.isdisjoint(map(plain, (table.title(name), *name.split(","))))

    def pick(given: str | None, usual: Sequence[str], flag: str, among: Sequence[str] = table.columns) -> str | None:
        if lacks(given):
            return None
        return choose(table.columns if given else among, resolve(given), usual, flag, table.name)

    def column_of(name: str, flag: str) -> str | None:
        return None if lacks(name) else named(table.columns, table.title(name), flag, table.name)

    def holds_splits(column: str) -> bool:
        return column not in table.nested and {v.lower() for v in table.values(column)} - {""} <= KNOWN_SPLITS.keys()

    titles = set(map(plain, table.columns))
    key = pick(options.key_column, (), "--key-column") or _key_column(table, ids, where, resolve(options.target) or "")
    kept = [column_of(name, "--keep-columns") for name in options.keep_columns]
    arrays = [column_of(name, "--arrays") for name in array_columns(options).values()]
    wanted = options.target or options.label_column
    free = [column for column in table.columns if column not in (key, resolve(wanted), *arrays)]
    free = [c for c in free if c in table.nested or any(table.values(c)) or plain(c) in LABEL_COLUMNS]
    split = pick(options.split_column, _SPLIT_COLUMNS, "--split-column", [c for c in free if plain(c) == "split"])
    if not (split or options.split_column):
        likely = [column for column in free if plain(column) not in LABEL_COLUMNS and holds_splits(column)]
        split = pick(None, [plain(column) for column in likely], "--split-column", likely)
    rest = [column for column in free if column != split]
    spare = rest if len(rest) > 1 or wanted else []  # a last column is the label, whatever its title
    group = pick(options.group_column, GROUP_COLUMNS, "--group-column", spare)
    rest = [column for column in rest if column != group]
    if options.target:
        return ColumnRoles(key, pick(wanted, (), "--target"), split, group, kept, [], arrays)
    if wanted and "," in wanted and wanted not in table.columns and not lacks(wanted):
        one_hot = [
            named(table.columns, table.title(c.strip()), "--label-column", table.name) for c in wanted.split(",")
        ]
        return ColumnRoles(key, None, split, group, kept, one_hot, arrays)
    if (label := pick(wanted, LABEL_COLUMNS, "--label-column", rest)) or wanted:
        return ColumnRoles(key, label, split, group, kept, [], arrays)
    # A test table is often the train table without its label.
    spent = {*kept, *(("1", "Unnamed: 0", *(others or ())) if table.headed else ())}
    label, one_hot = _unnamed_label(table, ids, [column for column in rest if column not in spent], options.multi_label)
    return ColumnRoles(key, label, split, group, kept, one_hot, arrays)
