"""Whether every decoder reads a JPEG alike."""

import re
from collections.abc import Iterator

_BASELINE, _EXTENDED, _PROGRESSIVE, _END, _SCAN = 0xC0, 0xC1, 0xC2, 0xD9, 0xDA
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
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


def _segments(content: bytes) -> Iterator[tuple[int, bytes]]:
    at = 2
    while (found := _MARKER.search(content, at)) and (marker := found[0][1]) != _END:
        at = found.end() + int.from_bytes(content[found.end() : found.end() + 2])
        yield marker, content[found.end() + 2 : at]
