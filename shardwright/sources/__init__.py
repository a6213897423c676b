"""Datasets as people have them. `recognition` picks a format, which opens the dataset as a `base.Source`."""

from collections.abc import Callable, Mapping
from typing import Any

from shardwright.errors import ShardwrightError
from shardwright.options.image import MAX_PIXELS
from shardwright.options.source import SourceOptions
from shardwright.sources.base import Source


def open_source(
    path: str,
    options: SourceOptions,
    excluded: Callable[[str], bool] | None = None,
    read_otherwise: Callable[[Mapping[str, str]], bool] | None = None,
    task: str | None = None,
    *,
    kept_reading: Mapping[str, Any] = {},
    for_cluster: bool = False,
    max_pixels: int = MAX_PIXELS,
) -> Source:
    """Recognise what lies at an absolute path or URL, and check its headers and layout.

    `excluded` tells by its key whether a file is left out, and so must not be opened. `read_otherwise` tells whether
    the dataset being rebuilt has some folders as something other than splits. Both are pickled with the source.
    `task` is the one that it must be read for, and `kept_reading` is that dataset's `Source.reading`. With
    `for_cluster`, a large source of image files stays `Unopened`.
    """
    from shardwright.sources.files import Context
    from shardwright.sources.recognition import recognise  # a worker imports only the format that it unpickles
    from shardwright.sources.unopened import for_launcher

    context = Context(excluded, read_otherwise, task, kept_reading, max_pixels=max_pixels)
    source = for_launcher(path, options, context) if for_cluster else recognise(path, options, context).open()
    if task not in (None, source.task.name):
        raise ShardwrightError(
            f"This dataset's task is {task}, but {path} is now read for the task {source.task.name}. Give the options "
            "that it was built with, as `shardwright rebuild` does, and check that its annotations are in place. For "
            "another task, name it with --format, --multi-label or --target, or build into a new folder."
        )
    return source
