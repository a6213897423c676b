import struct
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile

from shardwright.images.payload import decode_payload
from shardwright.images.reject import Unreadable
from support.builds import noise
from support.images import HEIC, difference, encoded, oriented, prepared, scene

NOISE = noise("noise", 72, 80)
JPEG = encoded(NOISE, "JPEG")
_TABLES = JPEG.index(b"\xff\xdb")
JPEGS = {
    "baseline": JPEG,
    "progressive": encoded(NOISE, "JPEG", progressive=True),
    "gray": encoded(NOISE, "JPEG", "L"),
    "cmyk": encoded(NOISE, "JPEG", "CMYK"),
    "turned": encoded(NOISE, "JPEG", exif=oriented(6)),
    "stray bytes": JPEG[:_TABLES] + b"\x01\x02" + JPEG[_TABLES:],  # goes to Pillow
}
FILES = {
    **JPEGS,
    **{format: encoded(NOISE, format) for format in ("PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "AVIF")},
    "HEIC": HEIC,
    "palette": encoded(NOISE, "PNG", "P", transparency=3),
    "lzw": encoded(NOISE, "TIFF", compression="tiff_lzw"),
}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><title>404</title>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS pointer"),
        (b"a note", "not a picture"),
        (bytes(100), "not a picture"),
    ],
)
def test_what_is_no_image_is_named(content, cause):
    with pytest.raises(Unreadable) as caught:
        prepared(content)
    assert str(caught.value).partition(":")[0] == cause


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("kept", [0.3, 0.6, 0.97])
def test_a_cut_off_file_is_rejected_even_where_the_user_s_script_allows_them(kind, kept, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    prepared(FILES[kind])
    for options in ({}, {"size": 3}):
        with pytest.raises(Unreadable, match=r"^cut off"):
            prepared(FILES[kind][: int(len(FILES[kind]) * kept)], **options)
    assert ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("kind", ["baseline", "progressive", "gray", "cmyk"])
def test_a_cut_off_jpeg_with_a_new_end_marker_is_rejected(kind):
    with pytest.raises(Unreadable, match=r"^cut off"):
        prepared(JPEGS[kind][: len(JPEGS[kind]) * 2 // 3] + b"\xff\xd9")


@pytest.mark.parametrize("content", [JPEGS["stray bytes"], JPEG + b"a phone's trailer"])
def test_harmless_extra_bytes_change_nothing(content):
    assert difference(prepared(content).pixels, prepared(JPEG).pixels) == 0


def test_the_pixel_limit_is_read_from_the_header():
    png = encoded(scene())
    header = b"IHDR" + struct.pack(">II", 100_000, 100_000) + png[24:29]
    huge = png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:]
    with pytest.raises(Unreadable, match=r"^over the pixel limit: 100000×100000"):
        prepared(huge)


def test_an_animation_s_canvas_is_not_allocated_past_the_limit():
    frame = b"!\xf9\x04\x08\0\0\0\0," + struct.pack("<4H", 0, 0, 65_535, 65_535) + b"\0\x02\0;"
    with pytest.raises(Unreadable, match=r"^over the pixel limit: it has more"):
        prepared(b"GIF89a" + struct.pack("<2H3x", 65_535, 65_535) + frame)


@pytest.mark.parametrize("content", [*FILES.values(), NOISE], ids=[*FILES, "array"])
def test_the_pixel_limit_is_ours_alone(content, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert prepared(content, max_pixels=72 * 80).pixels.size == NOISE.size
    with pytest.raises(Unreadable, match=r"^over the pixel limit"):
        prepared(content, max_pixels=72 * 80 - 1)


@pytest.mark.parametrize("kind", FILES)
@settings(max_examples=40)
@given(
    edits=st.lists(st.tuples(st.integers(0, 200) | st.integers(-200, 20_000), st.binary(min_size=1, max_size=4))),
    options=st.sampled_from([{}, {"size": 4}, {"size": 9, "fit": "pad", "dtype": "uint16", "encoding": "png"}]),
)
def test_damage_gives_a_sound_payload_or_the_same_cause_every_time(kind, edits, options):
    content = bytearray(FILES[kind])
    for at, patch in edits:
        content[at % len(content) : at % len(content) + len(patch)] = patch

    def outcome():
        try:
            result = prepared(bytes(content), max_pixels=1_000_000, **options)
        except Unreadable as error:
            return str(error)
        pixels = result.pixels
        assert difference(decode_payload(result.payload, result.encoding, pixels.shape, pixels.dtype), pixels) == 0
        return result.payload

    assert outcome() == outcome()
