"""The `folders` format: a file an image, labelled by its path (`layouts`) or by a table (`tables`)."""

from functools import partial

from shardwright.options.source import SourceOptions
from shardwright.sources.base import Source
from shardwright.sources.files import Tree, names
from shardwright.sources.files.archives import Archive
from shardwright.sources.formats import Format, Inventory, Reading, refuse_unused
from shardwright.sources.layouts.companions import unread_companions
from shardwright.sources.layouts.images import LabelledByPath
from shardwright.sources.layouts.survey import Survey
from shardwright.sources.tables.join import LabelledByTable

_COLUMNS = {"key_column", "label_column", "split_column", "group_column", "keep_columns"}


def _open(tree: Tree, options: SourceOptions) -> Source:
    source = _labelled(tree, options)
    source.warnings = [*source.warnings, *unread_companions(Survey(tree), source.label_files)]
    return source


def _labelled(tree: Tree, options: SourceOptions) -> Source:
    if options.labels:
        refuse_unused(options, {"labels", "layout", "allow_outside", *_COLUMNS}, "images with a label table")
        return LabelledByTable(tree, options)
    usable = {"layout", "label_pattern", *(["allow_outside"] if isinstance(tree, Archive) else [])}
    refuse_unused(options, usable, "image files without --labels")
    return LabelledByPath(tree, options)


class _Folders(Format):
    def reading(self, inventory: Inventory, options: SourceOptions) -> Reading | None:
        if not (inventory.images or options.labels):
            return None
        requested = bool(options.format or options.labels or options.label_pattern or options.layout)
        source = partial(_open, inventory.tree, options)
        reading = Reading(self.name, inventory.images, source, requested or inventory.mostly_images, requested)
        tables = [path for path in inventory.side_files if "/" not in path and names.named_as_table(path)]
        if tables and not requested:
            reading.doubts.append(f"{names.some(tables)} is not read. If it holds the labels, give it as --labels.")
        return reading


FORMAT = _Folders("folders", file_names="")  # it claims no names, since the inventory lists images itself
