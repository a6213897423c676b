"""Whatever damage a PNG or JPEG has, it is rejected, or TensorFlow decodes its record to our pixels."""

import collections
import random
import re
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf

from shardwright.images.reject import Unreadable
from support.builds import build, class_folders, noise, records
from support.images import difference, encoded, prepared, scene

NOISE = noise("noise", 24, 40)
TILED = np.tile(NOISE[:6], (4, 1, 1))  # its stream looks back 726 bytes
ROWS = b"".join(b"\0" + row.tobytes() for row in TILED)
STREAM = zlib.compress(ROWS)
ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
PASSES = b"".join(b"\0" + row.tobytes() for x, y, across, down in ADAM7 for row in TILED[y::down, x::across])


def joined(chunks):
    parts = (len(data).to_bytes(4) + name + data + zlib.crc32(name + data).to_bytes(4) for name, data in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def chunks_of(content):
    at, chunks = 8, []
    while at < len(content):
        end = at + 8 + int.from_bytes(content[at : at + 4])
        chunks.append((content[at + 4 : at + 8], content[at + 8 : end]))
        at = end + 4
    return chunks


def png(*streams, methods=b"\0\0\0", extra=()):
    header = struct.pack(">IIBB", 40, 24, 8, 2) + methods
    return joined([(b"IHDR", header), *extra, *((b"IDAT", stream) for stream in streams), (b"IEND", b"")])


def in_tensorflow(image):
    channels, dtype = image.pixels.shape[2], image.pixels.dtype
    if dtype == np.uint8:  # as load() does: this takes either format
        return tf.io.decode_jpeg(image.payload, channels, dct_method="INTEGER_ACCURATE")
    return tf.io.decode_png(image.payload, channels, dtype)


SOUND = {
    "one chunk": png(STREAM),
    "many chunks": png(STREAM[:1], b"", STREAM[1:-2], STREAM[-2:]),
    "interlaced": png(zlib.compress(PASSES), methods=b"\0\0\1"),
    "private chunk": png(STREAM, extra=[(b"prVt", b"anything")]),
}
UNSOUND = {
    "no checksum of the stream": png(STREAM[:-4]),
    "half a checksum": png(STREAM[:-2]),
    "wrong checksum in a chunk of its own": png(STREAM[:-4], bytes(4)),
    "bytes after the stream": png(STREAM + b"more"),
    "a row too many": png(zlib.compress(ROWS + ROWS[:121])),
    "too small a window": png(b"\x08\x1d" + STREAM[2:]),
    "unknown compression": png(STREAM, methods=b"\1\0\0"),
    "unknown interlacing": png(zlib.compress(PASSES), methods=b"\0\0\2"),
    "reserved chunk name": png(STREAM, extra=[(b"prvt", b"")]),
    "empty palette": png(STREAM, extra=[(b"PLTE", b"")]),
    "huge chunk": png(STREAM, extra=[(b"prVt", bytes(8_000_001))]),
}


@pytest.mark.parametrize("kind", [*SOUND, *UNSOUND])
def test_only_a_sound_png_keeps_its_bytes(kind):
    content = (SOUND | UNSOUND)[kind]
    image = prepared(content)
    assert (image.payload == content) == (kind in SOUND)
    assert difference(in_tensorflow(image), TILED) == 0


@pytest.mark.parametrize("options", [{}, {"size": 8}])
@pytest.mark.parametrize(
    "content",
    [png(zlib.compress(ROWS[:-121])), png(zlib.compress(PASSES[:-121]), methods=b"\0\0\1")],
    ids=["", "adam7"],
)
def test_a_png_whose_stream_lacks_rows_is_rejected(content, options):
    with pytest.raises(Unreadable, match=r"^cut off"):
        prepared(content, **options)


def damaged(data, rng):
    """Changed, cut, lengthened or shortened, most often near an end."""
    at = rng.choice([rng.randint(0, len(data)), rng.randint(0, 12), max(0, len(data) - rng.randint(0, 8))])
    some = rng.choice([rng.randbytes(rng.randint(1, 4)), bytes([rng.choice([0, 1, 2, 3, 4, 8, 16, 17, 34, 255])])])
    head, tail = data[:at], data[at:]
    return rng.choice([head + some + tail[len(some) :]] * 4 + [head, head + some + tail, head + tail[len(some) :]])


NAMES = b"IHDR PLTE IDAT IEND tRNS gAMA sBIT bKGD iCCP sRGB cHRM pHYs tEXt zTXt eXIf acTL fcTL fdAT CgBI abcd".split()


def damaged_png(content, rng):
    """With its checksums made right again, or little would get past them."""
    chunks = chunks_of(content)
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(chunks))
        name, data = chunks[at]
        match rng.randrange(7):
            case 0:
                del chunks[at]
            case 1:
                chunks.insert(rng.randrange(len(chunks)), chunks[at])
            case 2:
                chunks.insert(at, (rng.choice(NAMES), rng.randbytes(rng.choice([0, 1, 2, 3, 4, 6, 9, 26, 32]))))
            case 3:
                rows = zlib.decompress(b"".join(data for name, data in chunks_of(content) if name == b"IDAT"))
                chunks = [(n, zlib.compress(damaged(rows, rng)) if n == b"IDAT" else d) for n, d in chunks]
            case 4:
                cut = rng.choice([rng.randint(0, len(data)), -rng.randint(1, 6)])
                chunks[at : at + 1] = [(name, data[:cut]), (name, damaged(data[cut:], rng))]
            case _:
                chunks[at] = name, damaged(data, rng)
    return damaged(joined(chunks), rng) if rng.random() < 0.1 else joined(chunks)


def damaged_jpeg(content, rng):
    segments = re.split(rb"(?=\xff[\xc0-\xfe])", content)[1:]
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(1, len(segments))
        match rng.randrange(7):
            case 0:
                del segments[at]
            case 1:
                segments.insert(rng.randrange(1, len(segments)), segments[at])
            case 2:
                segments.insert(at, bytes([255, rng.randint(0xC0, 0xFE), 0, 4]) + rng.randbytes(2))
            case 3:
                segments[at + 1 :] = [b"\xff\xd9"]
            case _:
                segments[at] = damaged(segments[at], rng)
    return b"".join(segments)


FILES = {
    "png": (SOUND["one chunk"], {}),
    "interlaced png": (SOUND["interlaced"], {}),
    "gray png": (encoded(NOISE, "PNG", "L"), {"color": "gray"}),
    "palette png": (encoded(NOISE, "PNG", "P"), {}),
    "16-bit png": (encoded(NOISE[..., 0].astype(np.uint16) * 251), {"dtype": "uint16"}),
    "jpeg": (encoded(NOISE, "JPEG"), {}),
    "4:4:4 jpeg": (encoded(scene(), "JPEG", subsampling=0, optimize=True), {}),
    "gray jpeg": (encoded(NOISE, "JPEG", "L"), {}),
    "progressive jpeg": (encoded(NOISE, "JPEG", progressive=True), {}),
    "jpeg with restarts": (encoded(NOISE, "JPEG", subsampling=1, restart_marker_blocks=2), {}),
}


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("seeds", [400, pytest.param(20_000, marks=pytest.mark.slow)])
def test_damage_is_rejected_or_tensorflow_gives_our_pixels(kind, seeds):
    sound, options = FILES[kind]
    outcomes, wrong = collections.Counter(), {}
    for seed in range(seeds):
        content = (damaged_png if "png" in kind else damaged_jpeg)(sound, random.Random(seed))
        try:
            image = prepared(content, max_pixels=100_000, **options)
        except Unreadable:
            outcomes["rejected"] += 1
            continue
        outcomes["kept" if image.payload == content else "encoded again"] += 1
        try:
            if not np.array_equal(in_tensorflow(image), image.pixels):
                wrong[seed] = "other pixels"
        except tf.errors.InvalidArgumentError:
            wrong[seed] = "refused"
    assert wrong == {}
    assert len(outcomes) == 3


def test_a_rebuild_replaces_a_payload_that_earlier_rules_kept(tmp_path, monkeypatch):
    content = UNSOUND["no checksum of the stream"]
    (class_folders(tmp_path / "in", {"a": 2}) / "a/odd.png").write_bytes(content)

    def stored():
        build(tmp_path / "in", tmp_path / "out")
        return next(record["data"] for record in records(tmp_path / "out") if record["key"] == "a/odd.png")

    with monkeypatch.context() as earlier:
        earlier.setattr("shardwright.images.preparing.method.REVISION", 1)
        earlier.setattr("shardwright.images.decoding.png.is_plain", lambda *_, **__: True)
        assert stored() == content
    assert difference(tf.io.decode_png(stored()), TILED) == 0
