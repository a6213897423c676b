"""What a glimpse of a large source says about the graph that will read it."""

import contextlib
from collections.abc import Sequence

from shardwright.errors import ShardwrightError
from shardwright.labels.tasks.base import Task
from shardwright.labels.tasks.boxes import Boxes
from shardwright.labels.tasks.masks import ClassMasks
from shardwright.options.labels import NONE
from shardwright.sources.files import Blob, names
from shardwright.sources.files.label_files import label_files
from shardwright.sources.files.parquet_file import open_parquet
from shardwright.sources.formats.containers.container import ContainerFormat
from shardwright.sources.formats.row_annotations import task_of
from shardwright.sources.recognition import box_files, containers
from shardwright.sources.recognition.look import Look
from shardwright.sources.tables.columns import GROUP_COLUMNS, plain
from shardwright.sources.tables.label_table import read_label_table

_TITLE_BYTES = 2**16


def _titles(table: Blob, most_bytes: int) -> Sequence[str]:
    """Those of a table's columns. Of a long table only the start is read, and the workers report any fault."""
    start = table.head(_TITLE_BYTES)
    with contextlib.suppress(ShardwrightError):
        if start.startswith(b"PAR1"):
            with open_parquet(table) as file:
                return list(file.schema_arrow.names)
        whole = table if table.length() <= most_bytes else table.window(0, start.rfind(b"\n") + 1)
        return read_label_table(whole, names.named_as_image).columns
    return []


def _seems_grouped(look: Look, most_bytes: int) -> bool:
    reading = look.reading
    if reading.group_column or reading.format not in ("folders", "boxes"):
        return reading.group_column not in (None, NONE)
    taken = {plain(name) for name in (reading.key_column, reading.label_column, reading.split_column) if name}
    tables = (set(map(plain, _titles(file.blob, most_bytes))) for file in label_files(look.tree, look.options.labels))
    # Of two columns, the second is the label.
    return any(len(titles) > 2 and titles.intersection(GROUP_COLUMNS) - taken for titles in tables)


def task_and_groups(look: Look, most_bytes: int) -> tuple[Task, bool]:
    """It reads no table of more than `most_bytes` whole, and at most a few containers."""
    format = look.formats[str(look.reading.format)]
    if isinstance(format, ContainerFormat) and not look.is_rebuild:
        containers.recognise_first(look, format)
    task = task_of(look.options)
    if format.name == "masks":
        task = ClassMasks()
    elif format.name in box_files.SIGHTINGS or look.reading.box_format:
        task = Boxes(look.reading.instance_masks)
    return task, _seems_grouped(look, most_bytes)
