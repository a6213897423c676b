"""Every payload decodes in stock TensorFlow to the prepared image."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from shardwright.errors import ShardwrightError
from shardwright.images.payload import decode_payload
from shardwright.images.reject import Unreadable
from support.images import difference, encoded, oriented, prepared, psnr, scene

KEPT = {
    "baseline": encoded(scene(), "JPEG"),
    "4:4:4": encoded(scene(), "JPEG", subsampling=0),
    "4:2:2": encoded(scene(), "JPEG", subsampling=1),
    "progressive": encoded(scene(), "JPEG", progressive=True),
    "gray jpeg": encoded(scene(), "JPEG", "L"),
    "rgb-coded jpeg": encoded(scene(), "JPEG", keep_rgb=True),
    "jpeg with a profile": encoded(scene(), "JPEG", icc_profile=b"ignored", exif=oriented(1)),
    "png": encoded(scene()),
    "gray png": encoded(scene(), "PNG", "L"),
    "palette": encoded(scene(), "PNG", "P"),
}
ENCODED_AGAIN = {
    "turned jpeg": encoded(scene(), "JPEG", exif=oriented(8)),
    "turned png": encoded(scene(), "PNG", exif=oriented(3)),
    "cmyk": encoded(scene(), "JPEG", "CMYK"),
    "alpha": encoded(np.dstack([scene(), scene()[..., 0]])),
    "colour key": encoded(scene(), "PNG", transparency=(0, 0, 0)),
    "16-bit": encoded(scene()[..., 0].astype(np.uint16) * 200),
    "1-bit": encoded(scene(), "PNG", "1"),
    "png without its end": encoded(scene())[:-12],
    "animation": encoded(scene(), "PNG", save_all=True, append_images=[Image.fromarray(255 - scene())]),
    **{format: encoded(scene(), format) for format in ("GIF", "BMP", "TIFF", "WEBP", "PPM", "AVIF")},
}


def in_tensorflow(result):
    shape, dtype = result.pixels.shape, result.pixels.dtype
    if result.encoding == "raw":
        pixels = tf.io.decode_raw(result.payload, dtype).numpy().reshape(shape)
    elif result.payload.startswith(b"\xff\xd8"):
        pixels = tf.io.decode_jpeg(result.payload, shape[2], dct_method="INTEGER_ACCURATE").numpy()
        assert psnr(tf.io.decode_image(result.payload, shape[2]), pixels) > 38  # its default transform is a rough one
    else:
        pixels = tf.io.decode_image(result.payload, shape[2], dtype).numpy()
    assert difference(decode_payload(result.payload, result.encoding, shape, dtype.name), pixels) == 0
    return pixels


@pytest.mark.parametrize("kind", [*KEPT, *ENCODED_AGAIN])
def test_original_keeps_only_plain_files(kind):
    content = (KEPT | ENCODED_AGAIN)[kind]
    assert (prepared(content).payload == content) == (kind in KEPT)
    for options in ({}, {"color": "gray"}, {"dtype": "uint16"}):
        result = prepared(content, **options)
        assert difference(in_tensorflow(result), result.pixels) == 0


@pytest.mark.parametrize("options", [{}, {"color": "gray"}, {"dtype": "uint16"}])
def test_original_on_real_files(real_data, options):
    files = [*real_data.glob("pngsuite/png/[!x]*.png"), *real_data.glob("jpeg-kinds/*.jpg")]
    for file in files + sorted(real_data.glob("flowers/*/*.jpg"))[::20]:
        result = prepared(file.read_bytes(), **options)
        assert difference(in_tensorflow(result), result.pixels) == 0, file.name


def test_a_large_turned_photo_stays_a_jpeg():
    result = prepared(encoded(scene(1000, 1100), "JPEG", exif=oriented(6)))
    assert result.payload.startswith(b"\xff\xd8")
    assert psnr(in_tensorflow(result), result.pixels) > 45


@pytest.mark.parametrize("color", ["rgb", "gray"])
@pytest.mark.parametrize(("encoding", "least"), [("raw", 100), ("png", 100), ("jpeg", 42)])
@pytest.mark.parametrize("content", [scene(), encoded(scene())], ids=["array", "file"])
def test_every_encoding(content, encoding, least, color):
    for size in (1, "15x22", 130):
        result = prepared(content, size=size, encoding=encoding, color=color)
        assert psnr(in_tensorflow(result), result.pixels) > least


def test_quality_trades_bytes_for_error():
    low, high = (prepared(scene(), encoding="jpeg", quality=quality) for quality in (30, 99))
    assert len(low.payload) < len(high.payload)
    assert psnr(in_tensorflow(low), scene()) + 5 < psnr(in_tensorflow(high), scene())


@pytest.mark.parametrize("dtype", ["u1", "i1", "<u2", ">u2", ">i4", "i8", "f2", ">f4", "f8"])
def test_arrays_are_kept_exactly(dtype):
    array = np.random.default_rng(0).uniform(0, 127, (5, 4, 7)).astype(dtype).transpose(1, 2, 0)
    result = prepared(array)
    assert result.pixels.dtype.name == array.dtype.name
    assert difference(in_tensorflow(result), array) == 0


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_png_keeps_arrays_exactly(dtype, channels):
    array = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (4, 7, channels), dtype)
    assert difference(in_tensorflow(prepared(array, encoding="png")), array) == 0


@pytest.mark.parametrize(
    ("dtype", "channels", "options", "message"),
    [
        ("float32", 3, {"encoding": "jpeg"}, "float32 with 3. Use --encoding raw"),
        ("uint8", 4, {"encoding": "jpeg"}, "uint8 with 4"),
        ("int16", 1, {"encoding": "png"}, "PNG holds"),
        ("uint8", 6, {"color": "rgb"}, "Drop --color"),
        ("uint16", 1, {"dtype": "uint8"}, "arrays are uint16"),
    ],
)
def test_a_recipe_that_cannot_hold_the_arrays_is_refused(dtype, channels, options, message):
    with pytest.raises(ShardwrightError, match=message):
        prepared(np.zeros((4, 4, channels), dtype), **options)


@pytest.mark.parametrize(("encoding", "width"), [("jpeg", 65_501), ("png", 1_000_001)])
def test_what_no_decoder_would_read_is_rejected(encoding, width):
    longest = prepared(np.zeros((1, width - 1, 1), np.uint8), encoding=encoding)
    assert difference(in_tensorflow(longest), longest.pixels) == 0
    with pytest.raises(Unreadable, match=r"^too large to store"):
        prepared(np.zeros((1, width, 1), np.uint8), encoding=encoding)
