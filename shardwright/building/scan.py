"""Listing a source."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from shardwright import hashing, rows
from shardwright.building.run import Run
from shardwright.building.select import Naming, select
from shardwright.sources.base import Source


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
