"""Noting the state of the files that label many images, such as a label table, when a source is opened."""

from collections.abc import Callable

from shardwright import storage
from shardwright.options.labels import label_tables
from shardwright.options.source import SourceOptions
from shardwright.sources.base import Source
from shardwright.sources.files import names
from shardwright.sources.layouts.images import ImageFiles


def watching(make_source: Callable[[], Source], options: SourceOptions) -> Source:
    """The source, with its `shared_files`. Those that the options name are noted before they are read."""
    given = [storage.stat(path) for _, path in label_tables(options.labels)]
    source = make_source()
    if isinstance(source, ImageFiles) and not source.watches_its_files:
        used = [path for path, read in source.remarks.label_files.items() if read and not names.leaves_source(path)]
        found = [blob.entry for path in used if (blob := source.tree.lookup(path))]
        entries = {entry.path: entry for entry in (*found, *given) if entry}
        source.access = source.access._replace(shared_files=list(entries.values()))
    return source
