"""Datasets as people have them, each format behind the one interface in `base`."""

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


def open_source(path: str, options: SourceOptions) -> Source:
    """Recognise what lies at an absolute path or URL, and check its headers and layout."""
    from shardwright.sources.recognition import recognise

    return recognise(path, options, FORMATS)
