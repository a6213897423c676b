"""Keeping the place where a photo was taken out of a file that is stored without being encoded again.

A position may lie in EXIF, XMP or text, and each of those inside another: in a thumbnail, a Photoshop resource, or the
second image or the video that a phone appends. So no path through those structures is followed. All that a file holds
besides its image is searched for the forms in which a position is written, which also finds one that damage has hidden
from a parser. A file that has one loses all of that, since a maker's private notes may repeat it in another form.
"""

import base64
import re
import zlib
from collections.abc import Iterator

from shardwright.images.decoding import jpeg, png

_MOST_UNPACKED = 64 * 2**20  # bytes of compressed text in a file. With more, it counts as holding a position

# An EXIF entry is a tag, a type, a count and a value, in either byte order. These are the patterns of each order.
_GPS_DIRECTORY = (rb"\x88\x25\0[\x04\x0d]\0\0\0\x01", rb"\x25\x88[\x04\x0d]\0\x01\0\0\0")
# A latitude or longitude, of the camera or its subject, as up to three fractions or floats.
_COORDINATE = (
    rb"\0[\x02\x04\x14\x16]\0[\x05\x0a-\x0c]\0\0\0[\x01-\x03]",
    rb"[\x02\x04\x14\x16]\0[\x05\x0a-\x0c]\0[\x01-\x03]\0\0\0",
)
# North or south, followed by a latitude of any type. It stays when a tool removes only the pointer to the directory.
_HEMISPHERE = (rb"\0\x01\0\x02\0\0\0[\x01\x02][NS]...\0\x02", rb"\x01\0\x02\0[\x01\x02]\0\0\0[NS]...\x02\0")
_VIDEO_LOCATION = rb"loci\0\0\0\0"  # 3GPP's box, which holds binary numbers

# In lower case. Each is searched for alone and starts with plain text, which is many times faster than one pattern.
_DEGREES = rb"\W{0,8}[nsew]?\W{0,2}\d{1,3}"
_WRITTEN = (
    rb"gps[ _]?(dest)?(lat|long|position|coordinates)",  # EXIF's names, as XMP and ImageMagick have them
    rb"gps%b\.\d{3}" % _DEGREES,
    rb"lat(?<![a-z]lat)%b\.\d{2}" % _DEGREES,  # as a word of its own
    rb"latitude%b(\.\d{2}|,\d+[.,]\d|\xc2?\xb0| deg)" % _DEGREES,
    rb"\.\d{2,12}[+-]\d{3}\.\d{2}",  # ISO 6709, as in a video's +48.8584+002.2945/
    rb"\$g[npl](gga|rmc|gll),",  # a receiver's NMEA sentence
)

# A PNG chunk of compressed text or EXIF, up to the start of its stream.
_COMPRESSED = re.compile(rb"zTXt[^\0]{1,79}\0\0|iTXt[^\0]{1,79}\0\x01\0[^\0]{0,999}\0[^\0]{0,999}\0|zxIf\0....", re.S)
_HEXADECIMAL = re.compile(rb"\n *\d{1,10}\n([0-9a-fA-F\n]{24,})")  # ImageMagick's "Raw profile type" in a PNG
_BASE64_JPEG = re.compile(rb"/9j/[A-Za-z0-9+/\r\n]{24,}")  # a thumbnail or a second image in XMP
_XML_LINE_BREAK = b"&#xA;"


def without_position(content: bytes, format: str) -> bytes:
    """A plain JPEG or PNG as it is, or only its image if it holds a position."""
    image, metadata = (jpeg if format == "JPEG" else png).parted(content)
    return b"".join(image) if metadata and _holds_position(metadata) else content


def _holds_position(metadata: bytes) -> bool:
    texts, room = [metadata], _MOST_UNPACKED
    for found in _COMPRESSED.finditer(metadata):
        text, cost = _inflated(memoryview(metadata)[found.end() :], room)
        texts.append(text)
        if (room := room - cost) <= 0:
            return True
    return any(_has_entries(data) or _has_words(data) for text in texts for data in _decodings(text))


def _inflated(stream: memoryview, most: int) -> tuple[bytes, int]:
    """As much as can be unpacked, stopping soon after `most` bytes in and out together, and the count of those."""
    inflater, text, at, piece = zlib.decompressobj(), bytearray(), 0, 1024
    while at < len(stream) and not inflater.eof and at + len(text) < most:
        at += piece
        try:
            text += inflater.decompress(stream[at - piece : at])
        except zlib.error:
            break
    return bytes(text), at + len(text)


def _decodings(text: bytes) -> Iterator[bytes]:
    """The text, and the binary data that is spelled out in it."""
    yield text
    for found in _HEXADECIMAL.finditer(text):
        digits = found[1].replace(b"\n", b"")
        yield bytes.fromhex(digits[: len(digits) // 2 * 2].decode())
    for found in _BASE64_JPEG.finditer(text.replace(_XML_LINE_BREAK, b"")):
        digits = found[0].translate(None, b"\r\n")
        yield base64.b64decode(digits[: len(digits) // 4 * 4])


def _has_entries(data: bytes) -> bool:
    def has(pattern: bytes) -> bool:
        return re.search(pattern, data, re.S) is not None

    # Many cameras write a GPS directory that holds only its version, and that is no position.
    in_directory = any(has(pointer) and has(entry) for pointer, entry in zip(_GPS_DIRECTORY, _COORDINATE, strict=True))
    return in_directory or any(map(has, (*_HEMISPHERE, _VIDEO_LOCATION)))


def _has_words(data: bytes) -> bool:
    text = data.replace(b"\0", b"").lower()  # without its zeros, UTF-16 reads as ASCII
    return any(re.search(pattern, text) for pattern in _WRITTEN)
