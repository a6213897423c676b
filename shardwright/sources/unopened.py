"""What a cluster's launcher leaves to the workers: the listing, layout and labels of a large source of image files.

The launcher needs only the way to read a file, and what shapes the graph: the task, and whether there are groups. It
takes them from a bounded look.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NoReturn

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.options.labels import label_tables
from shardwright.options.source import SourceOptions
from shardwright.sources.base import Source
from shardwright.sources.columns import GROUP_COLUMNS, plain
from shardwright.sources.files import Context, Folder, Tree
from shardwright.sources.files.array_files import VectorFiles
from shardwright.sources.files.blobs import Blob
from shardwright.sources.files.listed import GlimpsedFolder
from shardwright.sources.files.parquet_file import open_parquet
from shardwright.sources.formats import unused_options
from shardwright.sources.layouts.images import ImageFiles
from shardwright.sources.recognition import recognise
from shardwright.sources.tables.evidence import COLUMN_OPTIONS
from shardwright.sources.tables.label_table import Row, read_label_table
from shardwright.sources.tables.matching import table_blob

LAUNCHER_FILES = 10_000  # the most that a launcher labels itself: ten requests to a bucket
LAUNCHER_TABLE_BYTES = 2**24
_TITLE_BYTES = 2**16

# Any other option asks for another format or task.
_PLAIN_OPTIONS = ("labels", "layout", "label_pattern", "allow_outside", "channel_axis", *COLUMN_OPTIONS)


class Unopened(ImageFiles):
    """Its files can be read, but it cannot be listed or scanned."""

    format = "folders"

    def __init__(self, path: str, options: SourceOptions, tree: Tree) -> None:
        super().__init__(tree)
        self._path, self._options, self.vectors = path, options, isinstance(tree, VectorFiles)
        self.remarks.summary = "a large source, which the workers list and label"
        self.grouped = _seems_grouped(tree, options)
        self.folder = None if storage.stat(path) else Folder(path, tree.context.excluded)  # None for an archive

    def open(self, folder: Folder | None) -> Source:
        """The source as a driver finds it. `folder` is its own, or stands for that."""
        source = recognise(self._path, self._options, self.tree.context._replace(scans_here=True), folder).open()
        if source.annotated or source.format != self.format:
            flags = "--multi-label or --target" if source.format == self.format else f"--format {source.format}"
            raise ShardwrightError(
                f"{self._path} turns out to be labelled for the task {source.task.name}, which its first files did not "
                f"show, and this job is laid out for classes. Name the task with {flags}."
            )
        return source

    def parts(self) -> NoReturn:
        raise RuntimeError("The source has not been opened")

    def scan(self, part: object) -> NoReturn:
        self.parts()


def for_launcher(path: str, options: SourceOptions, context: Context) -> Source:
    """An `Unopened` if the source is a large one of image files and classes, and otherwise the source itself."""
    plain = options.format in (None, "folders") and context.task in (None, "classes")
    if not plain or unused_options(options, _PLAIN_OPTIONS):
        return recognise(path, options, context).open()
    reading = recognise(path, options, context, glimpsed := GlimpsedFolder(path, context.excluded))
    if reading.format == "folders" and reading.tree and _is_large(reading.tree, options):
        return Unopened(path, options, reading.tree)
    glimpsed.whole = True
    return (recognise(path, options, context) if glimpsed.cut_short else reading).open()


def _seems_grouped(tree: Tree, options: SourceOptions) -> bool:
    if options.group_column:
        return options.group_column != "none"
    taken = {plain(name) for name in (options.key_column, options.label_column, options.split_column) if name}
    for _, path in label_tables(options.labels):
        titles = set(map(plain, _titles(table_blob(tree, path, path))))
        if len(titles) > 2 and titles.intersection(GROUP_COLUMNS) - taken:  # of two columns, the second is the label
            return True
    return False


def _titles(table: Blob) -> Sequence[str]:
    """Those of a label table's columns. Of a long table only the start is read, and the workers report any fault."""
    start = table.head(_TITLE_BYTES)
    try:
        if start.startswith(b"PAR1"):
            with open_parquet(table) as file:
                return list(file.schema_arrow.names)
        if table.length() > LAUNCHER_TABLE_BYTES:
            table = table.window(0, start.rfind(b"\n") + 1)
        return read_label_table(table, _first_with_several_cells, is_file=lambda _: False).columns
    except ShardwrightError:
        return []


def _first_with_several_cells(rows: Sequence[Row]) -> int | None:
    return next((at for at, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1), None)


def _is_large(tree: Tree, options: SourceOptions) -> bool:
    tables = [table_blob(tree, path, path) for _, path in label_tables(options.labels)]
    large_tables = sum(table.size or 0 for table in tables) > LAUNCHER_TABLE_BYTES
    return large_tables or next(islice(tree.listing(), LAUNCHER_FILES, None), None) is not None
