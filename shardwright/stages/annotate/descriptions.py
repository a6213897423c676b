"""A source's description of an annotation, on its way from the scan to Annotate.

A short one stays in the row's `annotation`. A long one waits in a staging file, as pixels do, and the row says where.
"""

import struct
import uuid
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import xxhash

from shardwright import storage
from shardwright.format import rows
from shardwright.stages.run.output import Output, staging_name

INLINE_BYTES = 200
_INLINE, _ASIDE = b"=", b"@"
_PLACE = struct.Struct("<c16s16sQQ")  # _ASIDE, the description's hash, the file's name, the offset and the length


def _path(name: bytes, output: Output) -> str:
    """In the run's own folder, which for a dry run lies outside the dataset."""
    return storage.join(output.run_folder, staging_name(output.preparation), f"{name.hex()}.bin")


def set_aside(references: pa.Table, output: Output) -> pa.Table:
    given: list[Any] = (
        references["annotation"].to_pylist() if "annotation" in references.column_names else [None] * len(references)
    )
    name, held, column = uuid.uuid4().bytes, bytearray(), list[bytes | None]()
    for description, playing in zip(given, rows.in_play(references), strict=True):
        if not playing or len(description) <= INLINE_BYTES:
            column.append(_INLINE + description if playing else None)
        else:
            column.append(_PLACE.pack(_ASIDE, xxhash.xxh3_128_digest(description), name, len(held), len(description)))
            held += description
    if held:
        storage.write(_path(name, output), bytes(held), durable=False)
    return rows.put(references, annotation=pa.array(column, pa.binary()))


def identity(annotation: bytes) -> bytes:
    """Equal for equal descriptions, wherever they wait."""
    return annotation if annotation.startswith(_INLINE) else annotation[:17]


def fetch(annotations: Sequence[bytes], output: Output) -> list[bytes]:
    places = {at: _PLACE.unpack(text)[1:] for at, text in enumerate(annotations) if text.startswith(_ASIDE)}
    found = storage.read_ranges([(_path(name, output), start, size) for _, name, start, size in places.values()])
    if list(map(xxhash.xxh3_128_digest, found)) != [place[0] for place in places.values()]:
        raise output.damaged_staging()
    fetched = dict(zip(places, found, strict=True))
    return [fetched.get(at, text[1:]) for at, text in enumerate(annotations)]
