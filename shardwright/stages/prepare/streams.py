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


def portions(chunk: pa.Table, preparer: Preparer) -> Iterator[Portion]:
    assert preparer.source is not None
    table, contents = fetching.read(rows.conform(chunk, rows.ROW), preparer.source)
    table = rows.put(table, partition_count=chunk["partition_count"])
    for span in file_chunks(table["size"].to_pylist(), seekable=True):
        some = table.take(np.arange(span.start, span.stop))  # a slice would pickle the whole table
        yield some, list(itertools.islice(contents, len(some)))
