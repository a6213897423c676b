"""Decoding leaves the caller's process as it was."""

import logging
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image, ImageFile

from shardwright.images.reject import Unreadable
from support.images import encoded, prepared, scene

ODD_EXIF = encoded(scene(), "JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\x7f")  # Pillow warns about it
LOST_DIRECTORY = b"II*\0\xff\xff\0\0"  # tifffile logs it

IMPORT = """
import warnings
import numpy, pydantic, PIL.Image
before = list(warnings.filters)
import shardwright.images.preparing.process, shardwright.images.decoding.tiff
assert warnings.filters == before, [entry for entry in warnings.filters if entry not in before]
"""


def settings():
    logged = [*logging.getLogger("tifffile").filters]
    return [*warnings.filters], logged, ImageFile.LOAD_TRUNCATED_IMAGES, Image.MAX_IMAGE_PIXELS


def test_importing_adds_no_warnings_filter():
    subprocess.run([sys.executable, "-c", IMPORT], check=True)


def test_many_threads_put_every_setting_back(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    before = settings()
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(prepared, content) for content in [ODD_EXIF, LOST_DIRECTORY, encoded(scene())] * 40]
    assert [job.exception() is None for job in jobs] == [True, False, True] * 40
    assert settings() == before


def test_the_libraries_are_quiet_only_for_us(caplog):
    with warnings.catch_warnings(action="error"):
        assert prepared(ODD_EXIF).payload == ODD_EXIF
        with pytest.raises(Unreadable, match=r"^cut off"):
            prepared(LOST_DIRECTORY)
        with pytest.raises(UserWarning, match="EXIF"):
            Image.Exif().load(b"Exif\0\0II*\0\xff\xff\xff\x7f")
    assert not [record for record in caplog.records if record.name == "tifffile"]


def test_a_warning_that_shows_once_is_not_shown_again():
    prepared(ODD_EXIF)
    with warnings.catch_warnings(record=True, action="default") as shown:
        for _ in range(2):
            warnings.warn("the caller's own", stacklevel=1)
            prepared(ODD_EXIF)
    assert len(shown) == 1
