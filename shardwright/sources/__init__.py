"""Datasets as people have them. `recognition` picks a format, which opens the dataset as a `base.Source`."""

from collections.abc import Callable, Mapping

from shardwright.options.source import SourceOptions
from shardwright.sources.base import Source


def open_source(
    path: str,
    options: SourceOptions,
    excluded: Callable[[str], bool] | None = None,
    read_otherwise: Callable[[Mapping[str, str]], bool] | None = None,
) -> Source:
    """Recognise what lies at an absolute path or URL, and check its headers and layout.

    `excluded` tells by its key whether a file is left out, and so must not be opened. `read_otherwise` tells whether
    the dataset being rebuilt has some folders as something other than splits. Both are pickled with the source.
    """
    from shardwright.sources.files import Context
    from shardwright.sources.recognition import recognise  # a worker imports only the format that it unpickles

    return recognise(path, options, Context(excluded, read_otherwise)).open()
