"""A copied file loses its GPS position wherever that lies, and keeps its pixels."""

import base64
import io
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from shardwright.images.preparing import method, position, process
from support.builds import build, records
from support.images import encoded, prepared, scene

PROFILE = b"a colour profile"
JPEG = encoded(scene(), "JPEG", icc_profile=PROFILE)
PNG = encoded(scene(), "PNG", icc_profile=PROFILE)
XMP = b'<x:xmpmeta><rdf:Description exif:GPSLatitude="48,51.504N"/></x:xmpmeta>'
PARIS = {1: "N", 2: (48.0, 51.0, 30.24), 3: "E", 4: (2.0, 17.0, 40.2)}


def exif(gps=PARIS, endian=">"):
    found = Image.Exif()
    found.endian = endian
    found[ExifTags.Base.Make] = "Camera"
    found[ExifTags.IFD.GPSInfo] = gps
    return found.tobytes()


def segments(marker, *contents, before=2, image=JPEG):
    added = b"".join(bytes([0xFF, marker]) + (len(data) + 2).to_bytes(2) + data for data in contents)
    return image[:before] + added + image[before:]


def chunk(name, data, before=33):
    return PNG[:before] + len(data).to_bytes(4) + name + data + zlib.crc32(name + data).to_bytes(4) + PNG[before:]


def xmp(text):
    return segments(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + text)


def extended_xmp(text, cut):
    heading = b"http://ns.adobe.com/xmp/extension/\0" + b"0" * 32 + len(text).to_bytes(4)
    return segments(0xE1, heading + bytes(4) + text[:cut], heading + cut.to_bytes(4) + text[cut:])


LOCATED = segments(0xE1, exif())
RAW_PROFILE = b"\nexif\n%8d\n%b\n" % (len(exif()), exif().hex("\n", -36).encode())
WITH_POSITION = {
    "EXIF": LOCATED,
    "little-endian EXIF": segments(0xE1, exif(endian="<")),
    "no hemisphere": segments(0xE1, exif({2: 48.8584, 4: 2.2945})),
    "the subject's position": segments(0xE1, exif({20: PARIS[2], 22: PARIS[4]})),
    "a directory that nothing points to": segments(0xE1, exif().replace(b"\x88\x25", b"\xea\x1c")),
    "EXIF after the pixels": segments(0xE1, exif(), before=len(JPEG) - 2),
    "a thumbnail": segments(0xE0, b"JFXX\0\x10" + LOCATED),
    "Photoshop's resources": segments(0xED, b"Photoshop 3.0\x008BIM\x04\x22\0\0" + len(XMP).to_bytes(4) + XMP),
    "XMP": xmp(XMP),
    "XMP in UTF-16": xmp(XMP.decode().encode("utf-16")),
    "a drone's XMP": xmp(b'<rdf:Description drone-dji:Latitude="+48.858400"/>'),
    "XMP that is cut inside the name": extended_xmp(XMP, XMP.index(b"atitude")),
    "an image in XMP": extended_xmp(b'<rdf:Description GImage:Data="%b"/>' % base64.b64encode(LOCATED), 99),
    "a comment": segments(0xFE, b'{"lat": 48.8584, "lon": 2.2945}'),
    "a second image": JPEG + LOCATED,
    "a video": JPEG + b"\0\0\0\x18ftypmp42\0\0\0\x1e\xa9xyz\0\x12\x15\xc7+48.8584+002.2945/",
    "eXIf": chunk(b"eXIf", exif()[6:]),
    "eXIf after the pixels": chunk(b"eXIf", exif()[6:], before=len(PNG) - 12),
    "iTXt": chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP),
    "compressed iTXt": chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(XMP * 9)),
    "tEXt": chunk(b"tEXt", b"exif:GPSLatitude\x0048/1, 51/1, 3024/100"),
    "a raw profile": chunk(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(RAW_PROFILE)),
    "an image after a PNG": PNG + LOCATED,
}
WITHOUT = {
    "nothing": JPEG,
    "a GPS directory with only its version": segments(0xE1, exif({0: b"\2\3\0\0"})),
    "words": xmp(
        b'<dc:title>Dell Latitude 5400 with GPS, flat 1.25, at Latitude 2019</dc:title><a exif:GPSVersionID="2.2"/>'
    ),
    "a second image": JPEG + segments(0xE1, exif({})),
    "text": chunk(b"zTXt", b"Comment\0\0" + zlib.compress(b"A view of Paris")),
    "bytes after a PNG": PNG + b"more",
}


@pytest.mark.parametrize("place", WITH_POSITION)
def test_only_the_image_is_stored_of_a_file_with_a_position(place):
    content = WITH_POSITION[place]
    assert prepared(content).payload == (JPEG if content.startswith(b"\xff") else PNG)


@pytest.mark.parametrize("metadata", WITHOUT)
def test_other_files_keep_their_bytes(metadata):
    assert prepared(WITHOUT[metadata]).payload == WITHOUT[metadata]


@pytest.mark.parametrize("settings", [{"progressive": True}, {"keep_rgb": True}, {"restart_marker_blocks": 1}])
def test_what_decides_the_pixels_stays(settings):
    content = encoded(scene(), "JPEG", exif=exif(), **settings)
    before, after = (Image.open(io.BytesIO(file)) for file in (content, prepared(content).payload))
    assert before.getexif().get_ifd(ExifTags.IFD.GPSInfo) and not after.getexif()
    assert np.array_equal(before, after)


def test_text_that_is_too_long_to_search_is_left_out(monkeypatch):
    monkeypatch.setattr(position, "_MOST_UNPACKED", 10_000)
    assert prepared(chunk(b"zTXt", b"Comment\0\0" + zlib.compress(b" " * 20_000))).payload == PNG


def test_a_rebuild_carries_no_position_over_from_the_earlier_rules(tmp_path, monkeypatch):
    source, output = tmp_path / "in", tmp_path / "out"
    (source / "a").mkdir(parents=True)
    (source / "a/1.jpg").write_bytes(LOCATED)
    with monkeypatch.context() as earlier:
        earlier.setattr(method, "REVISION", 2)
        earlier.setattr(process, "without_position", lambda content, format: content)
        build(source, output, keep_shards=True)
    build(source, output, keep_shards=True)
    assert [records(output, version=number)[0]["data"] for number in (1, 2)] == [LOCATED, JPEG]
