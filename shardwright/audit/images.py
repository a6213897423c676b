"""The images of a published version: their rows in the index, and their pixels from the shards."""

import io
import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray
from PIL import Image

from shardwright import storage
from shardwright.errors import BuildFailure, ShardwrightError
from shardwright.format import hashing, indexes, rows
from shardwright.images.color import Pixels
from shardwright.images.payload import decode_payload

_PAYLOAD = ("store", "store_offset", "payload_size", "payload_hash", "encoding", "height", "width", "channels", "dtype")
IMAGE = pa.schema([rows.INDEX.field(name) for name in ("key", "label", "split", "pixel_hash", *_PAYLOAD)])
_READ_BYTES = 32 * 2**20  # of payloads in memory at once


def written(index_file: str) -> pa.Table:
    """A row for each image in a shard, however often it was oversampled. An unlabelled one has the label -1."""
    try:
        table = indexes.read(index_file, [*IMAGE.names, "copies"])
    except ValueError as error:
        raise ShardwrightError(str(error)) from error
    table = table.filter(rows.array(table["copies"], 0) > 0).select(IMAGE.names)
    return rows.put(table, label=table["label"].fill_null(-1))


def key_hash(table: pa.Table) -> hashing.Hashes:
    return hashing.of_text(table["key"])


def pixel_hash(table: pa.Table) -> hashing.Hashes:
    return hashing.of_digests(table["pixel_hash"])


def ranks(groups: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each row's place in its group, from 0, where the rows are sorted by group."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def _as_rgb(pixels: Pixels) -> Image.Image:
    """The first three channels, or else the first. Any type but uint8 is stretched over the image's own range."""
    shown = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    if shown.dtype != np.uint8:
        values = np.nan_to_num(shown.astype(np.float64), posinf=0, neginf=0)
        shown = ((values - values.min()) * (255 / (np.ptp(values) or 1))).round().astype(np.uint8)
    return Image.fromarray(np.ascontiguousarray(shown)).convert("RGB")


def read(table: pa.Table, root: str) -> Iterator[Image.Image]:
    """Each row's image, as 8-bit RGB."""
    largest = int(rows.array(table["payload_size"]).max(initial=1))
    for batch in table.select(IMAGE.names).to_batches(math.ceil(_READ_BYTES / largest)):
        found = batch.to_pylist()
        ranges = [(storage.join(root, row["store"]), row["store_offset"], row["payload_size"]) for row in found]
        for row, payload in zip(found, storage.read_ranges(ranges), strict=True):
            if xxhash.xxh3_128_digest(payload) != row["payload_hash"]:
                raise BuildFailure(
                    f"{row['key']!r} is missing or damaged in {row['store']}. `shardwright verify` lists the damage."
                )
            shape = (row["height"], row["width"], row["channels"])
            yield _as_rgb(decode_payload(payload, row["encoding"], shape, row["dtype"]))


def fitted(image: Image.Image, side: int) -> Image.Image:
    """The whole image, with `side` as its longer side."""
    scale = side / max(image.size)
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return image.resize(size, Image.Resampling.LANCZOS if scale < 2 else Image.Resampling.NEAREST)


def thumbnail(image: Image.Image, side: int) -> bytes:
    """A JPEG of the whole image, never enlarged."""
    buffer = io.BytesIO()
    fitted(image, min(side, max(image.size))).save(buffer, "JPEG", quality=75 if max(image.size) > 64 else 92)
    return buffer.getvalue()
