import sys

import pytest

from shardwright.errors import ShardwrightError
from shardwright.images.decoding import kinds
from shardwright.images.reject import Unreadable
from support.builds import build, class_folders
from support.images import HEIC, prepared


@pytest.mark.parametrize("lost", [1, 10, 100])
def test_a_heic_that_lacks_its_last_bytes_is_cut_off(lost):
    with pytest.raises(Unreadable, match=r"^cut off"):
        prepared(HEIC[:-lost])


def test_a_trailer_after_a_heic_is_harmless():
    assert prepared(HEIC + b"a camera's own trailer").payload == prepared(HEIC).payload


def test_without_a_decoder_only_a_source_with_heic_stops(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    kinds.reader.cache_clear()
    photos = class_folders(tmp_path / "photos", {"cat": 3, "dog": 3})
    (photos / "cat/phone.heic").write_bytes(HEIC)
    with pytest.raises(ShardwrightError, match="pip install pillow-heif"):
        build(photos, tmp_path / "dataset", size=8)
    build(photos, tmp_path / "dataset", size=8, exclude=["*.heic"])
