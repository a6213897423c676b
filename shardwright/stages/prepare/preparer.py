"""Prepare's settings. Reuse and Write have them too, since they decode a bucket's new files and lost payloads."""

from dataclasses import dataclass

from shardwright.labels.tasks.base import Task
from shardwright.options.image import ImageOptions
from shardwright.sources.base import Source
from shardwright.stages.run.output import Output


@dataclass(frozen=True)
class Preparer:
    """All that it takes to turn a row into a stored payload."""

    source: Source | None  # None for WriteDataset, whose inputs cannot be read again
    options: ImageOptions
    seed: int
    output: Output
    task: Task
    keeps_all_classes: bool  # no --min-per-class
    is_remote: bool = False  # the source is in a bucket. It shapes the graph, which may be made before it is opened
