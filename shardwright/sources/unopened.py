"""What a cluster's launcher leaves to the workers: the listing, layout and labels of a large source of image files.

The launcher needs only the task, which shapes the graph, and the way to read a file. It takes both from a bounded look.
"""

from itertools import islice
from typing import NoReturn

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.options.labels import label_tables
from shardwright.options.source import SourceOptions
from shardwright.sources.base import Source
from shardwright.sources.files import Context, Folder, Tree
from shardwright.sources.files.array_files import VectorFiles
from shardwright.sources.files.listed import GlimpsedFolder
from shardwright.sources.formats import unused_options
from shardwright.sources.layouts.images import ImageFiles
from shardwright.sources.recognition import recognise
from shardwright.sources.tables.evidence import COLUMN_OPTIONS
from shardwright.sources.tables.matching import table_blob

LAUNCHER_FILES = 10_000  # the most that a launcher labels itself: ten requests to a bucket
LAUNCHER_TABLE_BYTES = 2**24

# Any other option asks for another format or task.
_PLAIN_OPTIONS = ("labels", "layout", "label_pattern", "allow_outside", "channel_axis", *COLUMN_OPTIONS)


class Unopened(ImageFiles):
    """Its files can be read, but it cannot be listed or scanned."""

    format, summary = "folders", "a large source, which the workers list and label"

    def __init__(self, path: str, options: SourceOptions, tree: Tree) -> None:
        super().__init__(tree)
        self._path, self._options, self.vectors = path, options, isinstance(tree, VectorFiles)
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


def _is_large(tree: Tree, options: SourceOptions) -> bool:
    tables = [table_blob(tree, path, path) for _, path in label_tables(options.labels)]
    large_tables = sum(table.size or 0 for table in tables) > LAUNCHER_TABLE_BYTES
    return large_tables or next(islice(tree.listing(), LAUNCHER_FILES, None), None) is not None
