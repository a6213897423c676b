"""Small images in every format, and a measure of how far two images differ."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from shardwright.images.preparing.process import prepare
from shardwright.options.image import ImageOptions

# scene(72, 80) with orientation 6, written by pillow-heif.
HEIC = (Path(__file__).parents[1] / "images/turned.heic").read_bytes()


def scene(height=40, width=56):
    """Smooth RGB in which no turn, flip or swap of channels goes unseen."""
    down, across = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return (np.dstack([down, across, (1 - down) * across**2]) * 255).round().astype(np.uint8)


def encoded(pixels, format="PNG", mode=None, **settings):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    buffer = io.BytesIO()
    (image.convert(mode) if mode else image).save(buffer, format, **settings)
    return buffer.getvalue()


def oriented(value):
    exif = Image.Exif()
    exif[0x0112] = value
    return exif


def prepared(content, **options):
    return prepare(content, ImageOptions(**options))


def difference(one, other):
    assert np.shape(one) == np.shape(other)
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).max()


def psnr(one, other):
    assert np.shape(one) == np.shape(other)
    return 10 * np.log10(255**2 / max(1e-9, np.mean((np.asarray(one, float) - np.asarray(other, float)) ** 2)))
