"""Sharing a chunk that cannot be cut, such as all of a .tar.gz, among the processes of one machine.

One thread reads the stream from start to end, and hands each process some rows together with their files. Any other
chunk is one portion, which the process reads itself.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from shardwright.format import rows
from shardwright.sources.limits import file_chunks
from shardwright.stages.prepare import fetching
from shardwright.stages.prepare.decoding import Portion
from shardwright.stages.prepare.preparer import Preparer


def marked(chunk: pa.Table, preparer: Preparer, to_decode: int, processes: int) -> pa.Table:
    """Says in the column `shared` whether the chunk is a stream, and more than one process's part of the work."""
    streamed = preparer.source is not None and preparer.source.access.streamed and not preparer.output.dry_run
    return chunk.append_column("shared", pa.repeat(streamed and len(chunk) * processes > to_decode, len(chunk)))


def is_shared(chunk: pa.Table) -> bool:
    return bool(chunk["shared"][0].as_py())


def portions(chunk: pa.Table, preparer: Preparer) -> Iterator[Portion]:
    table = rows.conform(chunk, rows.ROW)
    partition_count = chunk["partition_count"][0].as_py()
    if not is_shared(chunk):
        yield Portion(table, partition_count)
        return
    assert preparer.source is not None
    table, contents = fetching.read(table, preparer.source)
    for span in file_chunks(table["size"].to_pylist(), seekable=True):
        some = table.take(np.arange(span.start, span.stop))  # a slice would pickle the whole table
        yield Portion(some, partition_count, list(itertools.islice(contents, len(some))))
