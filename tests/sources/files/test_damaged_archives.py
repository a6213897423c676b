"""Damage that Python's own tarfile and zipfile would let through."""

import tarfile
import zipfile

import pytest

from support import sources as make
from support.sources import placed, refusal, write

IMAGES = make.noise(100, 2, 2)
LAYOUTS = {
    "folders": {f"{'ab'[i % 2]}/{i}.png": make.png(image) for i, image in enumerate(IMAGES)},
    "webdataset": make.webdataset(IMAGES, [0, 1] * 50),
}
AT = 80 * 1024  # each member takes a header and one block


def header(kind, size):
    info = tarfile.TarInfo("long")
    info.type, info.size = kind, size
    return info.tobuf(tarfile.GNU_FORMAT)


DAMAGE = {
    "cut between members": (lambda tar: tar[:AT], "no end mark"),
    "cut in a header": (lambda tar: tar[: AT + 100], "no end mark"),
    "bad header": (lambda tar: tar[:AT] + b"?" + tar[AT + 1 :], "cannot be read"),
    "zeroed header": (lambda tar: tar[:AT] + bytes(512) + tar[AT + 512 :], "after an end mark"),
    "zeroed members": (lambda tar: tar[:AT] + bytes(4096) + tar[AT + 4096 :], "after an end mark"),
    "joined": (lambda tar: tar + tar, "after an end mark"),
}


@pytest.mark.parametrize("compress", [bytes, make.gz])
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_tar_that_stops_early_is_refused(tmp_path, layout, damage, compress):
    whole, (spoil, cause) = make.tarred(LAYOUTS[layout]), DAMAGE[damage]
    assert len(placed(write(tmp_path, {"a.tar": compress(whole)}))) == 100
    message = refusal(write(tmp_path, {"a.tar": compress(spoil(whole))}))
    assert "a.tar is cut off or damaged" in message and cause in message


@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_a_long_name_has_a_limit(tmp_path, kind, monkeypatch):
    monkeypatch.setattr("shardwright.sources.files.archives.MAX_TEXT_BYTES", 2**16)
    whole = make.tarred(LAYOUTS["folders"])
    tar = whole[:AT] + header(kind, 2**17) + b"a" * 2**17 + whole[AT:]
    assert "impossible size" in refusal(write(tmp_path, {"a.tar": tar}))


def test_padding_after_the_end_mark_may_hold_anything(tmp_path):
    assert len(placed(write(tmp_path, {"a.tar": make.tarred(LAYOUTS["folders"]) + b"signature"}))) == 100


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zip_with_a_wrong_checksum_is_refused(tmp_path, method):
    content = bytearray(make.zipped({"a/1.png": make.png("1")}, method))
    content[content.index(b"PK\1\2") + 16] ^= 1
    assert "Bad CRC-32" in refusal(write(tmp_path, {"a.zip": bytes(content)}))
