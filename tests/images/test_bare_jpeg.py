"""A JPEG without metadata is decoded without Pillow's reading of its header, and to the same result."""

import io

import numpy as np
import pytest
from PIL import Image

from shardwright.images.decoding import jpeg
from shardwright.images.preparing.process import prepare
from shardwright.images.reject import Unreadable
from shardwright.options.image import ImageOptions


def saved(mode="RGB", **how):
    pixels, file = np.random.default_rng(0).integers(0, 256, (70, 90, 3), np.uint8), io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, "JPEG", **how)
    return file.getvalue()


def outcome(content, options):
    try:
        image = prepare(content, options)
    except Unreadable as error:
        return str(error)
    return image.payload, image.source_mode, image.source_height, image.source_width, image.orientation


def test_which_files_are_bare():
    turned = Image.Exif()
    turned[0x0112] = 6
    assert jpeg.bare(saved()) == (70, 90, 3, True)
    assert jpeg.bare(saved(progressive=True)) == (70, 90, 3, False)
    assert jpeg.bare(saved("L")) == (70, 90, 1, True)
    for content in (saved("CMYK"), saved(exif=turned), saved(xmp=b'tiff:Orientation="6"'), saved()[:170]):
        assert jpeg.bare(content) is None


@pytest.mark.parametrize("options", [{}, {"size": 40}, {"size": 8}, {"max_pixels": 6000}], ids=str)
def test_the_result_is_that_of_the_usual_way(options, monkeypatch):
    whole = [saved(), saved("L"), saved(progressive=True), saved(keep_rgb=True), saved(comment=b"\xff\xc0\0\x11\x08")]
    contents = [*whole, *(content[:-cut] for content in whole for cut in (2, 900))]
    contents += [content.replace(b"\xff\xdb", b"stray\xff\xdb", 1) for content in whole]
    found = [outcome(content, ImageOptions(**options)) for content in contents]
    monkeypatch.setattr(jpeg, "bare", lambda _: None)
    assert found == [outcome(content, ImageOptions(**options)) for content in contents]
