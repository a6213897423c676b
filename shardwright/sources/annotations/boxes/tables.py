"""A table with a row for each box. The titles of its columns say what the four numbers are."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from shardwright.errors import BuildFailure, ShardwrightError
from shardwright.labels.annotation import Annotation, Corners, Object
from shardwright.options.source import SourceOptions
from shardwright.sources.annotations.boxes.boxed_images import stated_size
from shardwright.sources.annotations.boxes.catalogues import Catalogue, Catalogued, ImageEntry
from shardwright.sources.annotations.evidence import AnnotatedFormat, Sighting
from shardwright.sources.annotations.splits import most_held_out
from shardwright.sources.columns import GROUP_COLUMNS, choose, features_of, named, plain, split_named
from shardwright.sources.doubts import Doubt, lookalikes
from shardwright.sources.files import Blob, Tree, names
from shardwright.sources.files.parquet_file import open_parquet
from shardwright.sources.layouts.survey import Survey
from shardwright.sources.tables.cells import ColumnType, as_flags, as_names, as_number, column_type
from shardwright.sources.tables.label_table import KeptColumn, LabelTable, Row, kept_type, read_label_table
from shardwright.sources.tables.workbooks import WORKBOOK_SIGNATURES

_HEAD = 2**16  # bytes
_MOST_TABLES = 16  # in a folder. More are a file for each image
_OUTPUT = re.compile(r"submission|predict|result|^~\$", re.IGNORECASE)
_CORNERS = ("xmin ymin xmax ymax", "x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom", "minx miny maxx maxy")
_SIZES = ("w h", "width height")
_FORMS = {
    "corners": [*_CORNERS, "xtl ytl xbr ybr"],
    "centre": [f"{at} {size}" for at in ("xcenter ycenter", "centerx centery", "cx cy", "xc yc") for size in _SIZES],
    "corner": [f"{at} {size}" for at in ("x y", "left top", "xmin ymin", "x1 y1") for size in _SIZES],
}
_PREFIXES = ("bbox", "box", "bb", "boundingbox")
_FILES = ("filename", "file", "filepath", "path", "image", "imagename", "imagepath", "imagefile", "img", "imgname")
_IDS = ("imageid", "imgid", "id")
_LABELS = ("class", "classname", "label", "labelname", "category", "categoryname", "labels", "name")
_LABEL_IDS = ("classid", "categoryid", "labelid", "cls")
_NO_VALUE = ("", "nan", "na", "n/a", "null", "none")
_NO_CLASS = "object"


class _Box(NamedTuple):
    form: str
    columns: list[str]


def _box_columns(titles: Sequence[str]) -> _Box | None:
    for prefix in (*_PREFIXES, ""):
        found = {plain(title).replace("centre", "center"): title for title in titles}
        for form, spellings in _FORMS.items():
            for wanted in ([prefix + word for word in spelling.split()] for spelling in spellings):
                if all(word in found for word in wanted):
                    return _Box(form, [found[word] for word in wanted])
    return None


def _header(rows: Sequence[Row]) -> int | None:
    titled = (_box_columns(cells) or {*map(plain, cells)} & {*_PREFIXES} for _, cells in rows)
    return next((at for at, found in enumerate(titled) if found), None)


def _spread_out(table: LabelTable) -> Doubt | None:
    """Turns a column such as bbox, with four numbers in a cell, into four. Gives a warning on how it is read."""
    title = next((c for c in table.columns if plain(c) in _PREFIXES and c not in table.nested), None)
    if not title or _box_columns(table.columns):
        return None
    boxes = [re.findall(r"[^][()\s,;]+", cell) for cell in table.values(title)]
    sound = [box for box in ([as_number(cell) or 0 for cell in cells] for cells in boxes) if len(box) == 4]
    if 2 * len(sound) <= sum(map(bool, boxes)) or all(max(box) < 2 for box in sound):
        return None
    # A width is often less than x, and xmax never is.
    sizes = 10 * sum(box[2] < box[0] or box[3] < box[1] for box in sound) > len(sound)
    words = ("x", "y", "width", "height") if sizes else ("xmin", "ymin", "xmax", "ymax")
    for (_, cells), box in zip(table.rows, boxes, strict=True):
        cells += box if len(box) == 4 else [" ".join(box)] * 4
    table.columns += [f"{title} {word}" for word in words]
    text = (
        f"The four numbers in {title!r} of {table.name} are taken as {', '.join(words)}. If they are not, put them in "
        "four columns whose titles say what they are."
    )
    return Doubt(text, kind=f"four numbers as {words[2]}", subject=table.name)


def _is_retinanet(table: LabelTable) -> bool:
    """No header, and path,x1,y1,x2,y2,class."""
    if table.headed or len(table.columns) != 6:
        return False
    boxes = [list(map(as_number, cells[1:5])) for _, cells in table.rows[:200] if any(cells[1:5])]
    sound = sum(None not in box and box[0] <= box[2] and box[1] <= box[3] for box in boxes)  # type: ignore[operator]
    return 2 * sound > len(boxes) and names.named_as_image(table.rows[0][1][0])


def _is_plain(blob: Blob, given: bool = False) -> bool | None:
    """None for a table without boxes. Only its start is read, where it is text."""
    if (head := blob.head(_HEAD)).startswith(b"PAR1"):
        with open_parquet(blob) as file:
            return bool(_box_columns(file.schema_arrow.names)) or None
    if len(head) == _HEAD and not head.startswith(WORKBOOK_SIGNATURES) and not head.lstrip().startswith(b"["):
        blob = blob.window(0, head.rfind(b"\n") + 1)
    elif head.lstrip().startswith(b"[") and not _box_columns(
        re.findall(r'"([\w -]+)"\s*:', head.decode(errors="ignore"))
    ):
        return None
    table = read_label_table(blob, _header, names.named_as_image)
    _spread_out(table)
    if _box_columns(table.columns):
        # One box an image and no class, as in CelebA, may only say where to crop.
        classed = not {*map(plain, table.columns)}.isdisjoint((*_LABELS, *_LABEL_IDS))
        keys = next((table.values(c) for c in table.columns if plain(c) in (*_FILES, *_IDS)), [])
        no_label = len([c for c in table.columns if plain(c) not in ("width", "height")]) <= 5
        return classed or len(set(keys)) < len(keys) or (given and no_label)
    if not _is_retinanet(table):
        return None
    # With a number for its class and one row an image, it may as well be a table of labels that has a box besides.
    return not all(map(str.isdecimal, table.values("6"))) or len(set(table.values("1"))) < len(table.rows)


class _BoxTable:
    """A whole table, with its columns' roles."""

    def __init__(self, blob: Blob, options: SourceOptions) -> None:
        self.table = table = read_label_table(blob, _header, names.named_as_image)
        self.doubt = _spread_out(table)
        box = _Box("corners", table.columns[1:5]) if _is_retinanet(table) else _box_columns(table.columns)
        if not box:
            raise blob.error(
                f"has the columns {names.some(map(repr, table.columns), 20)}, and none for boxes. Give four of them "
                "titles such as xmin, ymin, xmax and ymax, or x, y, width and height."
            )
        if twice := [title for title in box.columns if list(map(plain, table.columns)).count(plain(title)) > 1]:
            raise blob.error(f"has two columns {twice[0]!r}. Keep one box in a row.")
        self.box, self._free = box, [c for c in table.columns if c not in box.columns and c not in table.nested]
        spelt_out = [plain(column) for column in self._free if names.named_as_image(table.values(column)[0])]
        key = self._take(options.key_column, "--key-column", _FILES, spelt_out, (*_IDS, "name"))
        if not (key := key or next(iter(self._free[:1]), None)):
            raise blob.error("has no column of file names. Add one.")
        self._free = [column for column in self._free if column != key]
        untitled = () if table.headed else ("6",)  # RetinaNet's last column
        self.label = self._take(options.label_column, "--label-column", _LABELS, _LABEL_IDS, untitled)
        self.split = self._take(options.split_column, "--split-column", ("split",))
        self.group = self._take(options.group_column, "--group-column", GROUP_COLUMNS)
        self.rows_by_image = defaultdict[str, list[int]](list)
        for row, image in enumerate(self._names(key)):
            self.rows_by_image[image].append(row)
        # A column that is only called `group` may number the objects, as CVAT's does, so its rows need not agree.
        self._group_rows = [rows[0] for rows in self.rows_by_image.values()]
        if self.group and options.group_column:
            self._group_rows = self._row_of_each_image(self.group, "give --group-column none")
        self.kept: dict[str, KeptColumn] = {}
        for name in options.keep_columns:
            title = named(table.columns, table.title(name), "--keep-columns", table.name)
            self.kept[name] = KeptColumn(table, title, self._row_of_each_image(title, "leave it out of --keep-columns"))
        sides = [
            (f"image{side}", f"img{side}", f"img{side[0]}", f"image{side[0]}", side) for side in ("height", "width")
        ]
        self.size = [next((c for title in titles for c in self._free if plain(c) == title), None) for titles in sides]
        self.ignore = [c for c in self._free if plain(c) in ("difficult", "iscrowd", "isgroupof", "ignore")]
        self.labels = self._names(self.label) if self.label else [_NO_CLASS] * len(table.rows)
        self.numbers = self._numbers()
        found = [number for number in self.numbers.values() if number is not None]
        self.relative = all(abs(number) < 2 for number in found) and any(number % 1 for number in found)
        if self.relative and plain(box.columns[0]) == "x":
            raise blob.error(
                "has shares of the image in x and y, which may be a box's corner or its centre. Title the columns left "
                "and top, or x_center and y_center."
            )

    def _take(self, given: str | None, flag: str, *tiers: Sequence[str]) -> str | None:
        """The column that the flag names, or else the one with a title from the first tier that has any."""
        among = self.table.columns if given else self._free
        given = given and self.table.title(given)
        return next(filter(None, (choose(among, given, usual, flag, self.table.name) for usual in tiers)), None)

    def _names(self, column: str | None) -> list[str]:
        cells = self.table.values(column)
        return cells if column in self.table.texts else as_names(cells)

    def _row_of_each_image(self, column: str, remedy: str) -> list[int]:
        """The row that has each image's one value in the column. An empty cell agrees with any other."""
        cells, chosen = self._names(column), []
        for image, rows in self.rows_by_image.items():
            first, *others = [row for row in rows if cells[row]] or rows[:1]
            for row in others:
                if image and cells[row] != cells[first]:
                    raise ShardwrightError(
                        f"{self.table.name}: {image!r} has {cells[first]!r} in the column {column!r} on "
                        f"{self.table.at(first)}, and {cells[row]!r} on {self.table.at(row)}.",
                        f"An image has one value for all its boxes. Correct a row, or {remedy}.",
                    )
            chosen.append(first)
        return chosen

    def _numbers(self) -> dict[str, float | None]:
        """By cell. The four columns are read as one, so that they have one decimal mark."""
        rows = {cell: row for column in self.box.columns for row, cell in enumerate(self.table.values(column))}
        numbers = {cell: as_number(cell.lstrip("0") or "0" if cell.isdecimal() else cell) for cell in rows}
        cells = [cell for cell, number in numbers.items() if number is not None]

        def where(number: int) -> str:
            return self.table.where(rows[cells[number]])

        column = column_type(self.box.columns[0], cells, where, decimal_commas=self.table.separator == ";")
        return (
            numbers if column.kind == "string" else numbers | dict(zip(cells, column.values(cells, where), strict=True))
        )

    def _corners(self, cells: Sequence[str]) -> Corners:
        x, y, third, fourth = (float(self.numbers[cell] or 0) for cell in cells)
        if self.box.form == "centre":
            x, y = x - third / 2, y - fourth / 2
        return (y, x, fourth, third) if self.box.form == "corners" else (y, x, y + fourth, x + third)

    def entries(self, types: Mapping[str, ColumnType]) -> Iterator[ImageEntry]:
        """`types` are those of the kept columns, by the feature's name."""
        splits, groups = self.table.values(self.split), self._names(self.group)
        kinds = {name: kept.kind for name, kept in types.items()}
        kept = [self.kept[name].values(types[name]) for name in types]
        boxes = list(zip(*map(self.table.values, self.box.columns), strict=True))
        sizes = list(zip(*map(self.table.values, self.size), strict=True))
        flags = [as_flags(self.table.values(column)) for column in self.ignore]
        for number, (key, rows) in enumerate(self.rows_by_image.items()):
            objects = []
            problem, place = None if key else "the row names no image", self.table.at(rows[0])
            for row in rows:
                if all(cell.lower() in _NO_VALUE for cell in boxes[row]):  # an image without objects
                    continue
                if odd := [cell for cell in boxes[row] if self.numbers[cell] is None]:
                    problem, place = f"the box has {odd[0]!r} for a number", self.table.at(row)
                elif not self.labels[row]:
                    problem, place = "the box has no class", self.table.at(row)
                else:
                    objects.append(Object(self.labels[row], self._corners(boxes[row]), any(f[row] for f in flags)))
            size = stated_size(*map(as_number, sizes[rows[0]]))
            own = [split_named(splits[row], self.table.where(row)) for row in rows if splits[row]]
            problem = problem or ("its split is empty" if self.split and not own else None)
            annotation = partial(Annotation, objects=objects, size=size, relative=self.relative)
            split = most_held_out(own) if own else None
            features = features_of(kinds, (column[number] for column in kept))
            yield ImageEntry(key, place, annotation, problem, split, groups[self._group_rows[number]] or None, features)


class BoxTables(Catalogued):
    """The tables are read on the driver for their errors, and again on a worker, since they are too big to pickle."""

    lone_name_is_split = False

    def __init__(self, tree: Tree, options: SourceOptions, catalogues: list[Catalogue]) -> None:
        super().__init__(tree, options, catalogues)
        self.options = options
        tables = [_BoxTable(catalogue.blob(tree), options) for catalogue in catalogues]
        self._types = {name: kept_type([found.kept[name] for found in tables]) for name in options.keep_columns}
        self.features = {name: kept.kind for name, kept in self._types.items()}
        self.remarks.doubts = [warning for kept in self._types.values() for warning in kept.warnings]
        labels: set[str] = set()
        for found in tables:
            labels.update(item.label for entry in found.entries(self._types) for item in entry.annotation().objects)
            self.remarks.doubts += [found.doubt] if found.doubt else []
            self.grouped |= bool(found.group)
            unit = "shares of the image" if found.relative else "pixels"
            self.remarks.summary = f"boxes from {', '.join(found.box.columns)} in {unit}"
            if not (found.label or options.label_column):
                text = (
                    f"No column of {found.table.name} is plainly the class, so every box is of the class "
                    f"{_NO_CLASS!r}. Name one with --label-column, or give --label-column none."
                )
                self.remarks.doubts.append(
                    Doubt(text, ("--label-column",), kind="no class column", subject=found.table.name)
                )
        self.all_numbers = self.numbered_annotations = all(label.isdecimal() and label.isascii() for label in labels)
        self.remarks.doubts += lookalikes(labels)

    def is_catalogue(self, blob: Blob) -> bool:
        return _is_plain(blob) is not None

    def entries(self, blob: Blob) -> contextlib.AbstractContextManager[list[ImageEntry]]:
        return contextlib.nullcontext(list(_BoxTable(blob, self.options).entries(self._types)))


def _find(survey: Survey, options: SourceOptions) -> Sighting | None:
    tree = survey.tree
    candidates = given = Catalogue.given(tree, options)
    if given and options.format:
        return Sighting(given[0].path, partial(BoxTables, tree, options, given))
    if _box_columns(options.keep_columns) and not options.format:
        return None  # the four numbers are wanted as features, beside a class for each image
    if not given:
        tables = (
            [file.path for file in files if names.TABLE_NAMES.search(file.path)] for files in survey.sample.values()
        )
        candidates = [Catalogue(path) for paths in tables if len(paths) <= _MOST_TABLES for path in sorted(paths)]
    found = {}
    for candidate in candidates:
        if not given and _OUTPUT.search(candidate.name):
            continue
        with contextlib.suppress(ShardwrightError, BuildFailure):  # the format `folders` says what is wrong with it
            if (plainly := _is_plain(candidate.blob(tree), bool(given))) is not None:
                found[candidate] = plainly
    if not found:
        return None
    return Sighting(
        next(iter(found)).path, partial(BoxTables, tree, options, given or list(found)), any(found.values())
    )


FORMAT = AnnotatedFormat(
    "boxes",
    "",
    "boxes",
    _find,
    "table with columns such as xmin, ymin, xmax and ymax",
    ("labels", "key_column", "label_column", "split_column", "group_column", "keep_columns"),
)
