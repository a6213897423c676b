"""The `folders` format: a file an image, labelled by its path (`layouts`) or by a table (`tables`)."""

from functools import partial

from shardwright.options.source import SourceOptions
from shardwright.sources.base import Source
from shardwright.sources.files import Tree
from shardwright.sources.files.archives import Archive
from shardwright.sources.files.array_files import VectorFiles
from shardwright.sources.formats import Format, Inventory, Reading, refuse_unused
from shardwright.sources.layouts.companions import unread_companions, unread_masks
from shardwright.sources.layouts.images import LabelledByPath
from shardwright.sources.layouts.survey import Survey
from shardwright.sources.tables.evidence import COLUMN_OPTIONS, TASK_OPTIONS, open_with_tables


def _by_path(tree: Tree, options: SourceOptions) -> Source:
    usable = {"layout", "label_pattern", *(["allow_outside"] if isinstance(tree, Archive) else [])}
    refuse_unused(options, usable, "image files without --labels")
    return LabelledByPath(tree, options)


def _open(survey: Survey, options: SourceOptions) -> Source:
    tree = survey.tree
    usable = {"labels", "layout", "label_pattern", "allow_outside", *COLUMN_OPTIONS, *TASK_OPTIONS}
    refuse_unused(options, usable, "images with a label table" if options.labels else "image files without --labels")
    source = open_with_tables(tree, options, partial(_by_path, tree, options))
    source.vectors = isinstance(tree, VectorFiles)
    masks = [] if isinstance(source, LabelledByPath) else unread_masks(survey)
    source.remarks.doubts += [*masks, *unread_companions(survey, source.remarks.label_files)]
    return source


class _Folders(Format):
    def reading(self, inventory: Inventory, options: SourceOptions) -> Reading | None:
        if not (inventory.images or options.labels):
            return None
        requested = bool(options.format or options.labels or options.label_pattern or options.layout)
        source = partial(_open, inventory.survey, options)
        decisive = requested or inventory.mostly_images
        return Reading(self.name, inventory.images, source, decisive, requested, tree=inventory.tree)


FORMAT = _Folders("folders", file_names="")  # it claims no names, since the inventory lists images itself
