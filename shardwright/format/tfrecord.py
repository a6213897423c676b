"""TFRecord framing and `tf.train.Example` encoding, without TensorFlow.

Examples are encoded by hand because protobuf libraries order a map's entries as they please, and shard bytes must not
vary. `data` comes first, so a payload's offset follows from the record's.
"""

import functools
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import google_crc32c
import numpy as np

HEADER = 12  # a record's length, and the CRC of that
FOOTER = 4  # the CRC of its content

_U32 = struct.Struct("<I")
_HEADER = struct.Struct("<QI")


class CorruptRecord(ValueError):
    def __init__(self, offset: int, problem: str) -> None:
        super().__init__(offset, problem)
        self.offset, self.problem = offset, problem

    def __str__(self) -> str:
        return f"the record at byte {self.offset} {self.problem}"


def _mask(crc: Any) -> Any:
    """Of one CRC, or an array of them."""
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF


def _masked_crc(data: bytes) -> int:
    masked: int = _mask(google_crc32c.value(data))
    return masked


@functools.lru_cache(maxsize=4096)
def _header(length: int) -> bytes:
    return _HEADER.pack(length, _masked_crc(length.to_bytes(8, "little")))


def frame(content: bytes) -> tuple[bytes, bytes, bytes]:
    """The three pieces of one record."""
    return _header(len(content)), content, _U32.pack(_masked_crc(content))


def frame_all(contents: Sequence[bytes]) -> bytes:
    """Records one after another. The same as joining each `frame`, in a third of the time for small ones."""
    masked = _mask(np.fromiter(map(google_crc32c.value, contents), np.uint32, len(contents))).astype("<u4")
    pieces = [b""] * (3 * len(contents))
    pieces[0::3] = map(_header, map(len, contents))
    pieces[1::3] = contents
    pieces[2::3] = masked.view("V4").tolist()
    return b"".join(pieces)


def read_records(file: BinaryIO, limit: int) -> Iterator[tuple[int, bytes]]:
    """The offset and content of each record, checked. No record of more than `limit` bytes is allocated."""
    offset = 0
    while header := file.read(HEADER):
        if len(header) < HEADER:
            raise CorruptRecord(offset, "is cut off")
        length, _ = _HEADER.unpack(header)
        if header != _header(length):
            raise CorruptRecord(offset, "has a damaged length")
        if length > limit:
            raise CorruptRecord(offset, f"claims {length:,} bytes, and at most {limit:,} are possible")
        content, footer = file.read(length), file.read(FOOTER)
        if len(footer) < FOOTER:
            raise CorruptRecord(offset, "is cut off")
        if _U32.unpack(footer)[0] != _masked_crc(content):
            raise CorruptRecord(offset, "fails its CRC")
        yield offset, content
        offset += HEADER + length + FOOTER


def _varint(number: int) -> bytes:
    number &= 0xFFFFFFFFFFFFFFFF
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
    return bytes(out)


def _field(number: int, content: bytes, beyond: int = 0) -> bytes:
    """A length-delimited field whose content goes on for `beyond` more bytes."""
    return bytes([number << 3 | 2]) + _varint(len(content) + beyond) + content


def _entry(name: str, kind: int, values: bytes, beyond: int = 0) -> bytes:
    """An entry of Features.feature: a list of one value. The kinds are 1 for bytes, 2 for floats, 3 for integers."""
    feature = _field(kind, _field(1, values, beyond), beyond)
    return _field(1, _field(1, name.encode()) + _field(2, feature, beyond), beyond)


def encode_list(name: str, kind: str, values: Sequence[Any]) -> bytes:
    """A feature of any length, as it stands inside an Example. `kind` is "string", "float32" or "int64"."""
    if kind == "string":
        feature = _field(1, b"".join(_field(1, value) for value in values))
    else:
        packed = np.array(values, "<f4").tobytes() if kind == "float32" else b"".join(map(_varint, values))
        feature = _field(2 if kind == "float32" else 3, packed and _field(1, packed))
    return _field(1, _field(1, name.encode()) + _field(2, feature))


def example_of(features: bytes) -> bytes:
    """The Example that has these encoded features alone."""
    return _field(1, features)


def encode_features(features: Mapping[str, int | float | str | bytes]) -> bytes:
    """Scalar features, in the order given, as they stand inside an Example."""
    entries = []
    for name, value in features.items():
        if isinstance(value, int):
            entries.append(_entry(name, 3, _varint(value)))
        elif isinstance(value, float):
            entries.append(_entry(name, 2, struct.pack("<f", value)))
        else:
            entries.append(_entry(name, 1, value.encode() if isinstance(value, str) else value))
    return b"".join(entries)


@functools.lru_cache(maxsize=4096)
def tail_head(label: int, key_length: int) -> bytes:
    """What lies between the payload and the key in an Example."""
    return _entry("label", 3, _varint(label)) + _entry("key", 1, b"", key_length)


def example_tail(label: int, key: bytes, features: bytes | None) -> bytes:
    """What follows the payload in an Example."""
    return tail_head(label, len(key)) + key + (features or b"")


@functools.lru_cache(maxsize=4096)
def example_head(payload_length: int, tail_length: int) -> bytes:
    """What precedes the payload in an Example."""
    return _field(1, _entry("data", 1, b"", payload_length), payload_length + tail_length)
