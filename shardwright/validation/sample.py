"""Reading back the few payloads that the statistics and the report look at."""

import functools
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import simplejpeg
import xxhash
from numpy.typing import NDArray
from PIL import Image

from shardwright import storage
from shardwright.images.payload import decode_payload
from shardwright.images.reject import Unreadable
from shardwright.validation.summary import Picture

Pixels = NDArray[Any]

_GRID = 32
_THUMBNAIL = 80
_READ_BYTES = 1 << 24  # held at a time
_READ_PICTURES = 128  # and so few, since a read takes in the gaps between neighbours


def affordable(queues: Sequence[Sequence[Picture]], pixels: int, at_least: int) -> list[Picture]:
    """The heads of the queues, evenly, up to a number of pixels to decode."""
    chosen: list[Picture] = []
    for place in range(max(map(len, queues), default=0)):
        for picture in (queue[place] for queue in queues if place < len(queue)):
            pixels -= picture.height * picture.width
            if pixels < 0 and len(chosen) >= at_least:
                return chosen
            chosen.append(picture)
    return chosen


def _payloads(pictures: Iterable[Picture], root: str) -> Iterator[tuple[Picture, bytes]]:
    """Those that are stored and intact. A rebuild writes the others anew, after validation."""
    waiting = sorted((p for p in pictures if p.store), key=lambda p: (p.store, p.store_offset))
    while waiting:
        sizes = np.cumsum([picture.payload_size for picture in waiting[:_READ_PICTURES]])
        count = max(1, int(sizes.searchsorted(_READ_BYTES)))
        batch, waiting = waiting[:count], waiting[count:]
        paths = [storage.join(root, str(p.store)) if root else str(p.store) for p in batch]
        ranges = [(path, p.store_offset, p.payload_size) for path, p in zip(paths, batch, strict=True)]
        for picture, payload in zip(batch, storage.read_ranges(ranges), strict=True):
            if xxhash.xxh3_128_digest(payload) == picture.payload_hash:
                yield picture, payload


def _decode(picture: Picture, payload: bytes) -> Pixels:
    if picture.encoding != "raw" and simplejpeg.is_jpeg(payload):  # at a fraction of its size, which is much faster
        colours = "GRAY" if picture.channels == 1 else "RGB"
        return np.asarray(simplejpeg.decode_jpeg(payload, colours, min_height=_THUMBNAIL, min_width=_THUMBNAIL))
    return decode_payload(payload, picture.encoding, (picture.height, picture.width, picture.channels), picture.dtype)


@functools.lru_cache(maxsize=256)
def _centres(side: int) -> NDArray[np.intp]:
    return (2 * np.arange(_GRID) + 1) * side // (2 * _GRID)


def _grid(pixels: Pixels, channels: int) -> Pixels:
    grid = pixels.take(_centres(pixels.shape[0]), 0).take(_centres(pixels.shape[1]), 1)
    return grid if grid.shape[2] == channels else grid.take(range(channels), 2, mode="clip")


def _thumbnail(pixels: Pixels) -> bytes:
    """A small JPEG. Values other than uint8 are stretched from the picture's own lowest to its highest."""
    step = max(1, max(pixels.shape[:2]) // (4 * _THUMBNAIL))
    pixels = pixels[::step, ::step, :3] if pixels.shape[2] >= 3 else pixels[::step, ::step, 0]
    if pixels.dtype != np.uint8:
        values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0) / 2
        pixels = ((values - values.min()) / (np.ptp(values) or 1) * 255).astype(np.uint8)
    image = Image.fromarray(pixels)
    image.thumbnail((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BILINEAR, reducing_gap=1)
    image.save(encoded := io.BytesIO(), "JPEG", quality=75 if max(image.size) == _THUMBNAIL else 90, optimize=True)
    return encoded.getvalue()


def load(
    root: str, measured: Iterable[Picture], shown: Iterable[Picture], channels: int
) -> tuple[dict[Picture, Pixels], dict[Picture, bytes]]:
    """A 32×32 grid of the pixels of each measured picture, and a thumbnail of each shown one."""
    measured, shown = set(measured), set(shown)
    grids, thumbnails = {}, {}
    for picture, payload in _payloads(measured | shown, root):
        try:
            pixels = _decode(picture, payload)
        except (ValueError, OSError, SyntaxError, Unreadable):  # of bytes in memory: other people's records
            continue
        if picture in measured:
            grids[picture] = _grid(pixels, channels)
        if picture in shown:
            thumbnails[picture] = _thumbnail(pixels)
    return grids, thumbnails


def stacked(grids: Iterable[Pixels]) -> NDArray[np.float64]:
    """N×32×32×C, finite."""
    stack = np.stack(list(grids))
    if stack.dtype.kind == "f":
        return np.nan_to_num(stack.astype(np.float64), posinf=0, neginf=0).clip(-1e100, 1e100)
    return stack.astype(np.float64)
