"""Reading many ranges of stored files, with little Python for each."""

import numpy as np
import pyarrow as pa

from shardwright import storage
from shardwright.format import rows

_SMALL = 4096  # bytes. For longer ranges a second copy costs more than the Python that it saves


def read(root: str, files: pa.ChunkedArray, offsets: pa.ChunkedArray, lengths: pa.ChunkedArray) -> list[bytes]:
    """As `storage.read_ranges`, to which close neighbours among the small ranges go as one."""
    if not len(files):
        return []
    coded = files.combine_chunks().dictionary_encode()
    order = np.lexsort((rows.array(offsets), rows.array(coded.indices)))
    file, start, size = (rows.array(column)[order] for column in (coded.indices, offsets, lengths))
    end = start + size
    joins = (np.diff(file) == 0) & (start[1:] - end[:-1] <= size[1:]) & (size[1:] <= _SMALL)
    begins = np.r_[True, ~joins]
    firsts, span = np.flatnonzero(begins), np.cumsum(begins) - 1
    paths = np.array([storage.join(root, name) for name in coded.dictionary.to_pylist()], object)
    spans = paths[file[firsts]], start[firsts], np.maximum.reduceat(end, firsts) - start[firsts]
    found = storage.read_ranges(list(zip(*(column.tolist() for column in spans), strict=True)))
    places = np.empty((3, len(order)), np.int64)
    places[:, order] = span, start - start[firsts][span], end - start[firsts][span]
    return [found[number][first:last] for number, first, last in zip(*places.tolist(), strict=True)]
