"""Datasets as people have them, each format behind the one interface in `base`."""

from collections.abc import Callable

from shardwright.options.source import SourceOptions
from shardwright.sources.base import Source

# The modules that hold a container format each, as FORMAT, by the name that --format takes.
FORMATS = {
    "idx": "idx",
    "cifar": "cifar",
    "svhn": "svhn",
    "stl10": "stl10",
    "planar": "planar",
    "numpy": "npy",
    "parquet": "parquet",
    "webdataset": "webdataset",
    "tfrecord": "tfrecords",
}


def open_source(path: str, options: SourceOptions, excluded: Callable[[str], bool] | None = None) -> Source:
    """Recognise what lies at an absolute path or URL, and check its headers and layout.

    `excluded` tells by its key whether a file is left out, and so must not be opened. It is pickled with the source.
    """
    from shardwright.sources.recognition import recognise

    return recognise(path, options, FORMATS, excluded)
