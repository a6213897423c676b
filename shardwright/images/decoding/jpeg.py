"""What a JPEG's segments say: whether every decoder reads it alike, and whether it has metadata that matters."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_BASELINE, _EXTENDED, _PROGRESSIVE, _END, _SCAN = 0xC0, 0xC1, 0xC2, 0xD9, 0xDA
_METADATA = 0xE1  # EXIF or XMP, either of which can turn the image
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_ANNOTATING = {*range(0xE0, 0xF0), 0xFE}  # application segments and comments
_OF_COLOURS = {0xE0: b"JFIF\0", 0xE2: b"ICC_PROFILE\0", 0xEE: b"Adobe"}  # those that say what the samples mean
# What starts each piece of XMP or of Photoshop's resources, where they are too long for one segment.
_CONTINUATION = re.compile(rb"http://ns\.adobe\.com/xmp/extension/\0.{40}|Photoshop 3\.0\0", re.S)
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # a segment's marker or the image's end; no restart marker


def is_plain(content: bytes) -> bool:
    """Whether a JPEG that libjpeg read without a warning is Huffman-coded: baseline, extended or fully progressive."""
    segments = _segments(content)
    kind, frame = next(((marker, data) for marker, data in segments if marker in _FRAMES), (None, b""))
    if kind != _PROGRESSIVE:
        return kind in (_BASELINE, _EXTENDED)
    # libjpeg guesses the detail that missing scans would have held, and its versions guess differently.
    lacking = {component: set(range(64)) for component in frame[6::3]}
    for marker, data in segments:
        if marker == _SCAN and not data[-1] & 15:  # this scan holds the lowest bit, so it completes its coefficients
            for component in data[1:-3:2]:
                lacking.get(component, set()).difference_update(range(data[-3], data[-2] + 1))
    return not any(lacking.values())


class Bare(NamedTuple):
    height: int
    width: int
    channels: int
    is_baseline: bool


def bare(content: bytes) -> Bare | None:
    """From the header of an ordinary 8-bit JPEG, gray or colour, that has no orientation."""
    frame, kind = b"", 0
    for marker, start, end in _places(content):
        if marker in (_BASELINE, _PROGRESSIVE):
            frame, kind = content[start + 4 : end], marker
        elif marker == _SCAN:
            if len(frame) > 5 and frame[0] == 8 and frame[5] in (1, 3):
                return Bare(frame[1] << 8 | frame[2], frame[3] << 8 | frame[4], frame[5], kind == _BASELINE)
            return None
        elif marker == _METADATA or marker in _FRAMES:
            return None
    return None


def parted(content: bytes) -> tuple[list[memoryview], bytes]:
    """The pieces that make a JPEG of the image alone, and all else: its metadata, and what follows its end."""
    view, image, metadata, kept_from, end = memoryview(content), [], [], 0, len(content)
    for marker, start, last in _places(content):
        if marker == _END:
            end = last
        elif marker in _ANNOTATING and not (
            marker in _OF_COLOURS and content.startswith(_OF_COLOURS[marker], start + 4)
        ):
            heading = _CONTINUATION.match(content, start + 4, last)
            image.append(view[kept_from:start])
            metadata.append(view[heading.end() if heading else start + 4 : last])
            kept_from = last
    return [*image, view[kept_from:end]], b"".join([*metadata, view[end:]])


def _places(content: bytes) -> Iterator[tuple[int, int, int]]:
    """Each segment's marker, start and end, up to the marker that ends the first image."""
    at, marker, search = 2, 0, _MARKER.search
    while marker != _END and (found := search(content, at)):
        start = found.start()
        marker = content[start + 1]
        at = start + 2 + (0 if marker == _END else int.from_bytes(content[start + 2 : start + 4]))
        yield marker, start, at


def _segments(content: bytes) -> Iterator[tuple[int, bytes]]:
    return ((marker, content[start + 4 : end]) for marker, start, end in _places(content))
