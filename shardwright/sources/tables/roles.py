"""Which row of a label table is its header, and which columns hold the file, label, split and group."""

from collections.abc import Sequence
from typing import NamedTuple

from shardwright.errors import ShardwrightError
from shardwright.format.splits import KNOWN_SPLITS
from shardwright.options.source import SourceOptions
from shardwright.sources.columns import GROUP_COLUMNS, LABEL_COLUMNS, choose, named, plain
from shardwright.sources.files import names
from shardwright.sources.tables.file_ids import FileIds
from shardwright.sources.tables.label_table import LabelTable, Row

_FILE_COLUMNS = ("file", "filename", "filepath", "path", "image", "imagename", "imagepath", "imagefile", "img", "fname")
_ID_COLUMNS = ("id", "imageid", "imgid", "key", "name")
_SPLIT_COLUMNS = ("split", "set", "subset", "partition", "dataset", "usage")
_USUAL = {*_FILE_COLUMNS, *_ID_COLUMNS, *_SPLIT_COLUMNS, *LABEL_COLUMNS, *GROUP_COLUMNS}
_SAMPLE = 2000  # rows


class ColumnRoles(NamedTuple):
    key: str
    label: str | None
    split: str | None
    group: str | None
    kept: list[str]


def find_header(rows: Sequence[Row], ids: FileIds, options: SourceOptions) -> int | None:
    """The header is the row above the data with most of the usual titles, or else the last that is unlike data."""
    flagged = (options.key_column, options.label_column, options.split_column, options.group_column)
    titles = _USUAL | {plain(name) for name in (*flagged, *options.keep_columns) if name and not name.isdecimal()}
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


def _key_column(table: LabelTable, ids: FileIds, where: str) -> str:
    step = max(1, len(table.rows) // _SAMPLE)
    found = {
        column: [tuple(ids.matches(cell)) if cell else () for cell in table.values(column)[::step]]
        for column in table.columns
        if column not in table.nested and plain(column) not in (*LABEL_COLUMNS, *GROUP_COLUMNS, "unnamed0", "index")
    }
    scores = {column: len(set(files) - {()}) for column, files in found.items()}
    usual = [[column for column in scores if plain(column) in tier] for tier in (_FILE_COLUMNS, _ID_COLUMNS)]
    spelt_out = [column for column in scores if names.named_as_image(table.values(column)[0])]
    for tier in (usual[0], spelt_out, usual[1], list(scores)):
        if best := max((scores[column] for column in tier), default=0):
            # Row numbers match numbered files just as well as their ids do, so a near tie is not settled by the count.
            rivals = [column for column in tier if 2 * scores[column] > best]
            chosen = max(rivals, key=scores.__getitem__)
            if any(a and b and a != b for c in rivals for a, b in zip(found[c], found[chosen], strict=True)):
                raise ShardwrightError(
                    f"{table.name}: the columns {names.some(map(repr, rivals))} all name files. Give --key-column."
                )
            return chosen
        if tier and tier in (usual[0], spelt_out):  # plainly the key; the join reports its missing files
            return tier[0]
    if usual[1]:
        return usual[1][0]
    line, cells = table.rows[0]
    raise ShardwrightError(
        f"{table.name}: no column names files under {where}. {table.unit.title()} {line} has "
        f"{names.some(map(repr, cells))}. Check SOURCE, and the table's separator."
    )


def find_roles(table: LabelTable, ids: FileIds, options: SourceOptions, where: str) -> ColumnRoles:
    def resolve(name: str | None) -> str | None:
        """A flag may give a column's number, from 1."""
        numbered = name and name not in table.columns and name.isdecimal() and 0 < int(name) <= len(table.columns)
        return table.columns[int(name or 0) - 1] if numbered else name

    def pick(given: str | None, usual: Sequence[str], flag: str, among: Sequence[str] = table.columns) -> str | None:
        return choose(table.columns if given else among, resolve(given), usual, flag, table.name)

    def holds_splits(column: str) -> bool:
        return column not in table.nested and {v.lower() for v in table.values(column)} - {""} <= KNOWN_SPLITS.keys()

    key = pick(options.key_column, (), "--key-column") or _key_column(table, ids, where)
    kept = [named(table.columns, str(resolve(name)), "--keep-columns", table.name) for name in options.keep_columns]
    free = [column for column in table.columns if column not in (key, resolve(options.label_column))]
    free = [c for c in free if c in table.nested or any(table.values(c)) or plain(c) in LABEL_COLUMNS]
    split = pick(options.split_column, _SPLIT_COLUMNS, "--split-column", [c for c in free if plain(c) == "split"])
    if not (split or options.split_column) and (len(free) > 1 or options.label_column):
        likely = [column for column in free if plain(column) not in LABEL_COLUMNS and holds_splits(column)]
        split = pick(None, [plain(column) for column in likely], "--split-column", likely)
    rest = [column for column in free if column != split]
    spare = rest if rest[1:] or options.label_column else []  # a last column is the label, whatever its title
    group = pick(options.group_column, GROUP_COLUMNS, "--group-column", spare)
    rest = [column for column in rest if column != group]
    label = pick(options.label_column, LABEL_COLUMNS, "--label-column", rest)
    if not (label or options.label_column):
        rest = [c for c in rest if c not in kept and not (table.headed and c in ("1", "Unnamed: 0"))]
        if len(rest) != 1:
            raise ShardwrightError(
                f"{table.name}: no column is plainly the label. It has {names.some(map(repr, table.columns), 20)}"
                f"{'' if table.headed else ' (numbered, as it has no header)'}. Give --label-column NAME, or none."
            )
        label = rest[0]
    return ColumnRoles(key, label, split, group, kept)
