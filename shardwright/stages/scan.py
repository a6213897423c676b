"""Listing a source."""

import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.format import hashing, rows
from shardwright.sources.base import Source
from shardwright.stages.output import Output
from shardwright.stages.select import Selection, select
from shardwright.stages.stored_source import Stored, store_bytes

FILES_A_CHUNK = 64
INLINE_PART_BYTES = 2**13


def parts(_: object, source: Source, aside: Output | None) -> Iterator[Any]:
    """All come out of one element, whose output Flink keeps on its heap. So long ones wait `aside`."""
    for part in source.parts():
        yield store_bytes(data, aside) if aside and len(data := pickle.dumps(part)) > INLINE_PART_BYTES else part


def scan(part: Any, source: Source, selection: Selection) -> Iterator[pa.Table]:
    for references in source.scan(part() if isinstance(part, Stored) else part):
        if len(references):
            yield rows.put(select(references, selection), chunk=chunk_id(references["key"][0].as_py()))


def chunk_id(first_key: str) -> int:
    return int(hashing.of_text([first_key])[0]) >> 1


def rechunk(table: pa.Table) -> pa.Table:
    """Puts loose files into new chunks: a few files from every old chunk should not make as many tasks."""
    table = table.sort_by("key")
    loose = np.flatnonzero(rows.mask(table["at"].is_null()))
    chunk = rows.array(table["chunk"], 0).copy()
    for first in range(0, len(loose), FILES_A_CHUNK):
        chunk[loose[first : first + FILES_A_CHUNK]] = chunk_id(table["key"][loose[first]].as_py())
    return rows.put(table, chunk=chunk)
