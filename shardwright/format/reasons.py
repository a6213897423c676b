"""The column `reason`, which is stored in one of two forms: "cause", or "cause: details"."""

import pyarrow as pa
import pyarrow.compute as pc

from shardwright.format import lists

LABEL_CONFLICT = "label conflict"  # the cause with which --dedupe leaves out all copies of an image


def causes(reasons: pa.ChunkedArray) -> pa.Array:
    return lists.first(pc.split_pattern(reasons, ":", max_splits=1))


def details(reasons: pa.ChunkedArray) -> pa.Array:
    """Null for a reason that is a cause alone."""
    return lists.first(pc.list_slice(pc.split_pattern(reasons, ": ", max_splits=1), 1))
