"""The looks of images that a version holds without them, as one from an earlier Shardwright does."""

import numpy as np
import pyarrow as pa
import xxhash

from shardwright.format import rows
from shardwright.images.measures import looks
from shardwright.images.payload import decode_payload
from shardwright.stages.run import ranges

COLUMNS = ("store", "store_offset", "payload_size", "payload_hash", "encoding", "height", "width", "channels", "dtype")
_HELD_BYTES = 32 * 2**20
_FLAT = np.zeros((1, 1, 1), np.uint8)


def of_payloads(table: pa.Table, root: str) -> pa.Array:
    """Of each row's prepared pixels. A payload that is damaged or gone has the looks of a flat image."""
    collector = looks.LooksCollector()
    batch = np.cumsum(rows.array(table["payload_size"])) // _HELD_BYTES
    for members in np.split(np.arange(len(table)), np.flatnonzero(np.diff(batch)) + 1):
        some = table.select(COLUMNS).take(members)
        payloads = ranges.read(root, some["store"], some["store_offset"], some["payload_size"])
        for row, payload in zip(some.to_pylist(), payloads, strict=True):
            pixels = _FLAT
            if xxhash.xxh3_128_digest(payload) == row["payload_hash"]:
                shape = row["height"], row["width"], row["channels"]
                pixels = decode_payload(payload, row["encoding"], shape, row["dtype"])
            collector.add(looks.Whole(pixels, *pixels.shape[:2]))
    return collector.column()
