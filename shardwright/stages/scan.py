"""Listing a source."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.format import hashing, rows
from shardwright.sources.base import Source
from shardwright.stages.run import Run
from shardwright.stages.select import Naming, select

FILES_A_CHUNK = 64


def parts(_: object, source: Source, run: Run) -> Iterator[tuple[Any]]:
    with run.guard():
        for part in source.parts():
            yield (part,)  # a part may be None or a list, which a Step would drop or unpack


def scan(part: tuple[Any], source: Source, run: Run, naming: Naming) -> Iterator[pa.Table]:
    with run.guard():
        for references in source.scan(part[0]):
            if len(references):
                yield rows.put(select(references, run, naming), chunk=chunk_id(references["key"][0].as_py()))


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
