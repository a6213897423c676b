import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from shardwright.images.decoding.npy import read_array
from shardwright.images.decoding.probe import probe
from shardwright.images.reject import Unreadable

BANDS = np.arange(20 * 30 * 13, dtype=np.uint16).reshape(20, 30, 13)


def written(write, *arguments, **options):
    write(buffer := io.BytesIO(), *arguments, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (written(Image.new("RGB", (30, 20)).save, "JPEG"), ("JPEG", 20, 30, 3, 8, "u", 1)),
        (written(Image.new("I;16", (30, 20)).save, "PNG"), ("PNG", 20, 30, 1, 16, "u", 1)),
        (written(tifffile.imwrite, BANDS, planarconfig="contig"), ("TIFF", 20, 30, 13, 16, "u", 1)),
        (written(tifffile.imwrite, np.zeros((5, 20, 30), "f4")), ("TIFF", 20, 30, 1, 32, "f", 5)),
        (written(np.save, BANDS.astype("i2")), ("NPY", 20, 30, 13, 16, "i", 1)),
    ],
    ids=lambda value: "",
)
def test_a_header_gives_size_bands_depth_and_pages(content, expected):
    assert probe(content) == expected


def test_a_broken_header_is_unreadable():
    with pytest.raises(Unreadable, match=r"^damaged: PNG"):
        probe(b"\x89PNG\r\n\x1a\n1234")


@pytest.mark.parametrize("stored", [BANDS, BANDS.astype(">u2"), np.asfortranarray(BANDS), BANDS.transpose(2, 0, 1)])
def test_a_numpy_file_is_one_image_however_it_is_stored(stored):
    assert np.array_equal(read_array(written(np.save, stored)), BANDS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (written(np.save, BANDS)[:-1], "cut off"),
        (written(np.save, np.array([[{}]])), "unsupported array"),
        (written(np.save, BANDS[None]), "unsupported array"),
    ],
    ids=lambda value: "",
)
def test_other_numpy_files_are_rejected(content, cause):
    with pytest.raises(Unreadable, match=f"^{cause}"):
        read_array(content)
