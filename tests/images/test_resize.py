import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from shardwright.errors import ShardwrightError
from shardwright.images.reject import Unreadable
from support.builds import noise
from support.images import difference, encoded, oriented, prepared, psnr, scene


def reference(content, size, fit):
    """A full decode and Pillow's antialiased resize."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")
    resize = {"crop": ImageOps.fit, "stretch": Image.Image.resize, "shorter": ImageOps.cover}[fit]
    return resize(image, size[::-1], Image.Resampling.BICUBIC)


def quality(content, size, fit="crop"):
    return psnr(prepared(content, size=size, fit=fit, encoding="raw").pixels, reference(content, size, fit))


@pytest.mark.parametrize(
    ("options", "shape", "encoding"),
    [
        ({}, (40, 56), "original"),
        ({"size": "10x20"}, (10, 20), "raw"),
        ({"size": 100, "fit": "pad"}, (100, 100), "raw"),
        ({"size": 20, "fit": "stretch"}, (20, 20), "raw"),
        ({"size": 20, "fit": "shorter"}, (20, 28), "jpeg"),
    ],
)
def test_shapes_and_default_encodings(options, shape, encoding):
    result = prepared(encoded(scene()), **options)
    assert (result.pixels.shape, result.encoding) == ((*shape, 3), encoding)
    assert result.pixels.flags.c_contiguous
    assert prepared(scene(), **options).encoding == "raw"


def test_pad_centres_the_image_on_the_background():
    expected = np.full((56, 56, 3), (255, 0, 0))
    expected[8:48] = scene()
    assert difference(prepared(encoded(scene()), size=56, fit="pad", background="red").pixels, expected) == 0
    assert prepared(scene(), size=56, fit="pad", background="red", color="gray").pixels[0, 0].tolist() == [76]
    assert prepared(encoded(scene()), size=56, fit="pad", dtype="uint16").pixels[0, 0].tolist() == [65535] * 3


def test_a_crop_that_needs_no_scaling_keeps_its_pixels():
    pixels = noise("noise", 20, 31)
    assert difference(prepared(pixels, size=20).pixels, pixels[:, 5:25]) == 0


def test_fine_stripes_turn_gray():
    stripes = np.tile(np.array([0, 255], np.uint8), (90, 45))
    assert difference(prepared(encoded(stripes), size=13).pixels, np.full((13, 13, 3), 127.5)) < 6


SIDE = st.integers(1, 12) | st.integers(1, 300)


@settings(max_examples=200)
@given(SIDE, SIDE, st.tuples(SIDE, SIDE), st.sampled_from(["L", "RGB"]), st.sampled_from(["crop", "stretch"]))
def test_any_size_to_any_size_agrees_with_pillow(height, width, size, mode, fit):
    content = encoded(scene(height, width) // 2 + noise("noise", height, width) // 8, "BMP", mode)
    unscaled = fit == "crop" and min(height / size[0], width / size[1]) == 1
    assert unscaled or quality(content, size, fit) > 38


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("size", [(20, 20), (36, 50), (70, 70)])
def test_a_jpeg_decoded_at_a_smaller_scale_stays_in_place(orientation, size):
    blocks = noise("blocks", 18, 25).repeat(24, axis=0).repeat(24, axis=1)[:417, :593]
    content = encoded(blocks, "JPEG", quality=90, exif=oriented(orientation))
    assert min(quality(content, size, fit) for fit in ("crop", "stretch")) > 38


def test_real_photos_stay_above_38_db(real_data):
    files = sorted(real_data.glob("flowers/*/*.jpg"))
    cases = [(side, fit) for side in (16, 32, 48, 64, 126, 224, 256) for fit in ("crop", "stretch", "shorter")]
    assert len(files) == 392
    for number, file in enumerate(files):
        side, fit = cases[number % len(cases)]
        assert quality(file.read_bytes(), (side, side), fit) > 38, (file, side, fit)


def test_a_12_megapixel_photo_stays_above_38_db(real_data):
    mosaic = Image.new("RGB", (4032, 3024))  # of sharp small photos: more detail than any camera's
    for number, file in enumerate(sorted(real_data.glob("flowers/*/*.jpg"))[:169]):
        mosaic.paste(Image.open(file), (number % 13 * 320, number // 13 * 240))
    content = encoded(mosaic, "JPEG", quality=92, exif=oriented(6))
    assert min(quality(content, (side, side)) for side in (150, 224, 300, 600)) > 38


@pytest.mark.parametrize("dtype", ["uint16", "int8", "int32", "int64", "float16", "float32", "float64"])
@pytest.mark.parametrize("channels", [1, 3, 5])
def test_arrays_are_resized_in_their_own_dtype_and_range(dtype, channels):
    step = np.zeros((12, 12, channels), dtype)
    step[:, 6:] = np.arange(100, 100 + channels)
    pixels = prepared(step, size=20).pixels
    assert (pixels.dtype, pixels.shape) == (dtype, (20, 20, channels))
    assert difference(pixels[:, [0, -1]], step[:1, [0, -1]].repeat(20, axis=0)) < 0.001
    assert (pixels.min(), pixels.max()) == (0, step.max())


def test_floats_have_no_white_to_pad_with():
    ones = np.ones((1, 3, 1), np.float32)
    with pytest.raises(ShardwrightError, match="--background 0"):
        prepared(ones, size=3, fit="pad")
    assert prepared(ones, size=3, fit="pad", background=0).pixels[:, 0, 0].tolist() == [0, 1, 0]


def test_a_sliver_is_not_enlarged_past_the_pixel_limit():
    with pytest.raises(Unreadable, match=r"^over the pixel limit"):
        prepared(encoded(scene(1, 5000)), size=256, fit="shorter")


def test_threads_give_the_same_bytes():
    files = [encoded(noise(str(n), 90 + n, 150), ("JPEG", "PNG")[n % 2]) for n in range(64)]

    def payload(content):
        return prepared(content, size=32, encoding="jpeg").payload

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(payload, files)) == [payload(file) for file in files]
