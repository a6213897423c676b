"""Sharing a chunk that cannot be cut, such as all of a .tar.gz, among the workers of a local build.

One thread reads the stream from start to end, and hands each worker some rows together with their files.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.sources.base import Content, Unread
from shardwright.sources.limits import file_chunks
from shardwright.stages.prepare import chunking, fetching
from shardwright.stages.prepare.staging import Preparer


class Share(NamedTuple):
    rows: pa.Table
    contents: list[Content | Unread] | None  # None if the worker is to read them


def marked(chunk: pa.Table, to_decode: int, workers: int) -> pa.Table:
    """Says in a column whether the chunk is more than one worker's part. If not, each worker reads its own stream."""
    shared = bool(chunking.to_decode(chunk).all()) and len(chunk) * workers > to_decode
    return chunk.append_column("shared", pa.repeat(shared, len(chunk)))


def is_shared(chunk: pa.Table) -> bool:
    return bool(chunk["shared"][0].as_py())


def shares(chunk: pa.Table, preparer: Preparer) -> Iterator[Share]:
    if preparer.source is None or preparer.output.dry_run or not is_shared(chunk):
        yield Share(chunk, None)
        return
    table, contents = fetching.read(chunking.as_rows(chunk), preparer.source)
    for span in file_chunks(table["size"].to_pylist(), seekable=True):
        some = table.take(np.arange(span.start, span.stop))  # a slice would pickle the whole table
        yield Share(some, list(itertools.islice(contents, len(some))))


def prepare_share(share: Share, preparer: Preparer) -> list[pa.Table]:
    if share.contents is None:
        return chunking.prepare_chunk(share.rows, preparer)
    return chunking.prepare_read(share.rows, share.contents, preparer)
