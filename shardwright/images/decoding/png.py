"""Whether a PNG is whole, and whether it is so sound that every decoder reads it alike.

Pillow stops once it has its rows, and forgives much on the way. TensorFlow's libpng reads to the end, and does not.
"""

import re
import struct
import zlib
from typing import NamedTuple

import numpy as np
from PIL import Image

from shardwright.images.color import Pixels

# Decoders may ignore a chunk whose name starts in lower case. Those for transparency and animation do change pixels.
_IGNORED = rb"((?!tRNS|acTL|fcTL|fdAT)[a-z][a-zA-Z][A-Z][a-zA-Z])*"
_PLAIN_ORDER = re.compile(rb"IHDR%b(PLTE)?%b(IDAT)+%bIEND" % ((_IGNORED,) * 3))
# The chunks of a plain file that hold its pixels, or say how to show them.
_OF_IMAGE = (b"IHDR", b"PLTE", b"IDAT", b"IEND", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"sBIT", b"pHYs")
_LARGEST_METADATA = 8_000_000  # libpng's limit, in bytes a chunk
_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
_GRAY, _RGB, _PALETTE = 0, 2, 3
# The passes of an interlaced image: first column, first row, and the steps across and down.
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_PIECE = 2**14  # compressed bytes at a time, which inflate to 17 MB at most


class Chunk(NamedTuple):
    name: bytes  # "????" if the checksum is wrong
    data: memoryview


class _Header(NamedTuple):
    width: int
    height: int
    bits: int
    color_type: int
    compression: int
    filter: int
    interlace: int

    @property
    def stream_size(self) -> int:
        """The bytes that the pixels inflate to. Each row starts with one that names its filter."""
        size = 0
        for left, top, across, down in _ADAM7 if self.interlace else ((0, 0, 1, 1),):
            if columns := len(range(left, self.width, across)):
                row = 1 + (columns * _SAMPLES[self.color_type] * self.bits + 7) // 8
                size += row * len(range(top, self.height, down))
        return size


def read_chunks(content: bytes) -> list[Chunk]:
    """Up to IEND. Raises ValueError where the pixels have a wrong checksum, which Pillow does not test."""
    view, at, name, chunks = memoryview(content), 8, b"", []
    while name != b"IEND" and at + 12 <= len(content):
        name, end = content[at + 4 : at + 8], at + 8 + int.from_bytes(view[at : at + 4])
        sound = zlib.crc32(view[at + 4 : end]).to_bytes(4) == view[end : end + 4]
        if name == b"IDAT" and not sound:
            raise ValueError("the pixels have a wrong checksum")
        chunks.append(Chunk(name if sound else b"????", view[at + 8 : end]))
        at = end + 4
    return chunks


def parted(content: bytes) -> tuple[list[memoryview], bytes]:
    """The pieces that make a plain PNG of the image alone, and all else: its metadata, and what follows its end."""
    view, at = memoryview(content), 8
    image, metadata = [view[:at]], []
    for name, data in read_chunks(content):
        end = at + 12 + len(data)
        if name in _OF_IMAGE:
            image.append(view[at:end])
        else:
            metadata.append(view[at : end - 4])  # without its checksum
        at = end
    return image, b"".join([*metadata, view[at:]])


def check_rows(chunks: list[Chunk], pixels: Pixels) -> None:
    """Raises ValueError where the stream ends before the last row. Pillow leaves the rest blank, without a word."""
    header = _header(chunks)
    # Inflating the stream again costs a third of a decode, so do it only if Pillow may have left the last row blank.
    if header.interlace or (pixels[-1] == pixels[-1, 0]).all():
        size, _ = _inflate(chunks, header.stream_size)
        if size is not None and size < header.stream_size:
            raise ValueError("not enough image data")


def is_plain(chunks: list[Chunk], image: Image.Image, *, bits: int) -> bool:
    """Whether a loaded PNG is opaque gray, RGB or palette of this depth, and keeps every rule that bears on pixels."""
    if not _PLAIN_ORDER.fullmatch(b"".join(chunk.name for chunk in chunks)):
        return False
    header = _header(chunks)
    return (
        (len(chunks[0].data), len(chunks[-1].data)) == (13, 0)
        and (header.bits, header.compression, header.filter) == (bits, 0, 0)
        and header.color_type in (_GRAY, _RGB, _PALETTE)
        and header.interlace <= 1
        and all(len(data) < _LARGEST_METADATA for name, data in chunks if name != b"IDAT")
        and _has_sound_palette(chunks, header, image)
        and _inflate(chunks, header.stream_size) == (header.stream_size, True)
    )


def _header(chunks: list[Chunk]) -> _Header:
    return _Header(*struct.unpack_from(">IIBBBBB", next(data for name, data in chunks if name == b"IHDR")))


def _has_sound_palette(chunks: list[Chunk], header: _Header, image: Image.Image) -> bool:
    palette = next((data for name, data in chunks if name == b"PLTE"), None)
    if palette is None:
        return header.color_type != _PALETTE
    colors, rest = divmod(len(palette), 3)
    if rest or not 1 <= colors <= 256 or header.color_type == _GRAY:
        return False
    return header.color_type == _RGB or int(np.asarray(image).max()) < colors


def _inflate(chunks: list[Chunk], expected: int) -> tuple[int | None, bool]:
    """The stream's size, counted to just past `expected` and None if it is invalid, and whether it is flawless."""
    stream = b"".join(data for name, data in chunks if name == b"IDAT")
    inflater, size, at = zlib.decompressobj(), 0, 0
    try:
        while at < len(stream) and size <= expected and not inflater.eof:
            size += len(inflater.decompress(stream[at : at + _PIECE]))
            at += _PIECE
    except zlib.error:
        return None, False
    ends_once = inflater.eof and not inflater.unused_data and at >= len(stream)
    # libpng uses the zlib window that the first byte declares, and Pillow always 32 KiB. A smaller one may not decode.
    return size, ends_once and 256 << (stream[0] >> 4) >= min(size, 2**15)
