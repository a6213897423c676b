import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from shardwright.errors import ShardwrightError
from shardwright.images.payload import encode_png
from shardwright.images.reject import Unreadable
from support.images import HEIC, difference, encoded, oriented, prepared, psnr, scene

DEEP = np.random.default_rng(0).integers(0, 2**16, (6, 9, 3), np.uint16)


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", "PPM", "WEBP", "JPEG", "AVIF", "GIF"])
def test_every_format_is_known_by_its_content(format):
    result = prepared(encoded(scene(), format, quality=95 if format != "TIFF" else None, lossless=True))
    assert (result.source_format, result.source_height, result.source_width) == (format, 40, 56)
    assert psnr(result.pixels, scene()) > {"JPEG": 38, "AVIF": 38, "GIF": 30}.get(format, 100)


@pytest.mark.parametrize("format", ["ICO", "PCX", "TGA", "EPS"])
def test_no_other_plugin_is_used(format):
    with pytest.raises(Unreadable, match=r"^unsupported"):
        prepared(encoded(scene(), format))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(format, orientation):
    stored = Image.fromarray(scene())
    stored.getexif()[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(stored))
    result = prepared(encoded(scene(), format, exif=oriented(orientation)))
    assert psnr(result.pixels, upright) > 33
    assert (result.source_height, result.source_width) == upright.shape[:2]


@pytest.mark.parametrize("side", range(1, 10))
def test_a_tiny_jpeg_is_decoded_at_full_scale(side):
    content = encoded(scene(side, side), "JPEG")
    assert difference(prepared(content).pixels, Image.open(io.BytesIO(content))) == 0


def test_a_phone_s_heic_is_upright():
    result = prepared(HEIC)
    assert result.source_format == "HEIC"
    assert psnr(result.pixels, np.rot90(scene(72, 80), -1)) > 35


@pytest.mark.parametrize("exif", [oriented(0), oriented(9), b"Exif\0\0II*\0\xff\xff\xff\x7f", b"Exif\0\0nonsense"])
def test_an_invalid_orientation_means_upright(exif):
    assert psnr(prepared(encoded(scene(), "JPEG", exif=exif)).pixels, scene()) > 35


@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP"])
def test_alpha_is_composited_over_the_background(format):
    content = encoded(np.array([[[200, 0, 0, 255], [200, 0, 0, 128], [200, 0, 0, 0]]], np.uint8), format, lossless=True)
    assert prepared(content).pixels.tolist() == [[[200, 0, 0], [227, 127, 127], [255, 255, 255]]]
    assert prepared(content, background="blue").pixels.tolist() == [[[200, 0, 0], [100, 0, 127], [0, 0, 255]]]
    assert prepared(content, background="blue", color="gray").pixels.tolist() == [[[60], [44], [29]]]


@pytest.mark.parametrize("mode", ["L", "P"])
def test_a_gif_s_transparent_colour_is_background(mode):
    image = Image.fromarray(np.arange(256, dtype=np.uint8).reshape(1, -1)).convert(mode)
    pixels = prepared(encoded(image, "GIF", transparency=1, optimize=False), background="red").pixels
    assert pixels[0, :3].tolist() == [[0, 0, 0], [255, 0, 0], [2, 2, 2]]


@pytest.mark.parametrize("format", ["GIF", "PNG", "TIFF", "WEBP", "MPO"])
def test_the_first_frame_is_taken(format):
    content = encoded(scene(), format, save_all=True, append_images=[Image.fromarray(255 - scene())])
    assert psnr(prepared(content).pixels, scene()) > 30


def deep_tiff(pixels, order):
    height, width, _ = pixels.shape
    tags = {256: width, 257: height, 258: 16, 262: 2, 273: 8, 277: 3, 278: height, 279: pixels.nbytes}
    directory = b"".join(struct.pack(order + "HHIH2x", tag, 3, 1, value) for tag, value in tags.items())
    header = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + pixels.nbytes)
    return header + pixels.astype(order + "u2").tobytes() + struct.pack(order + "H", len(tags)) + directory + bytes(4)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (encoded(DEEP[..., 0], "PNG"), DEEP[..., :1]),
        (encoded(DEEP[..., 0], "TIFF", compression="tiff_lzw"), DEEP[..., :1]),
        (b"P5 9 6 65535\n" + DEEP[..., 0].astype(">u2").tobytes(), DEEP[..., :1]),
        (b"P6 9 6 65535\n" + DEEP.astype(">u2").tobytes(), DEEP),
        (encode_png(DEEP), DEEP),
        (deep_tiff(DEEP, "<"), DEEP),
        (deep_tiff(DEEP, ">"), DEEP),
    ],
    ids=["gray png", "gray tiff", "pgm", "ppm", "png", "little-endian tiff", "big-endian tiff"],
)
def test_16_bits_give_the_high_byte_or_all_of_it(content, expected):
    color = "gray" if expected.shape[2] == 1 else "rgb"
    assert difference(prepared(content, color=color).pixels, expected >> 8) == 0
    assert prepared(content, color=color, dtype="uint16", encoding="raw").payload == expected.astype("<u2").tobytes()


def test_8_bits_fill_the_range_of_uint16():
    assert difference(prepared(encoded(scene()), dtype="uint16").pixels, scene().astype(int) * 257) == 0
    with pytest.raises(ShardwrightError, match="uint8 or uint16"):
        prepared(encoded(scene()), dtype="float32")


def test_samples_without_a_range_are_not_clipped_in_silence():
    with pytest.raises(Unreadable, match=r"^no range"):
        prepared(encoded(np.full((3, 3), 0.5, np.float32), "TIFF"))


def test_gray_is_luma_and_is_tiled_by_rgb():
    gray = np.asarray(Image.fromarray(scene()).convert("L"))[..., None]
    assert difference(prepared(encoded(scene()), color="gray").pixels, gray) == 0
    assert difference(prepared(encoded(gray[..., 0])).pixels, gray.repeat(3, axis=2)) == 0


@pytest.mark.parametrize("background", [(255, 255, 255), (0, 90, 200)])
def test_pngsuite(real_data, background):
    expected = np.load(real_data / "pngsuite/expected-rgba8.npz")
    files = sorted((real_data / "pngsuite/png").glob("*.png"))
    valid = [file for file in files if not file.name.startswith("x")]
    assert (len(files), len(valid)) == (175, 161)
    for file in valid:
        rgba = expected[file.stem if file.stem in expected else file.name].astype(float)
        alpha = rgba[..., 3:] / 255
        answer = (rgba[..., :3] * alpha + np.array(background) * (1 - alpha)).round()
        assert difference(prepared(file.read_bytes(), background=background).pixels, answer) == 0, file.name
        deep = prepared(file.read_bytes(), background=background, dtype="uint16").pixels
        assert difference(deep / 257, answer) < 2, file.name
    for file in set(files) - set(valid):
        with pytest.raises(Unreadable):
            prepared(file.read_bytes())


def test_the_orientation_set(real_data):
    results = [prepared(file.read_bytes(), size=100, fit="shorter") for file in real_data.glob("orientation/*.jpg")]
    assert len(results) == 9
    for result in results:
        assert (result.source_height, result.source_width) == (1200, 1800)
        assert np.abs(result.pixels.astype(int) - results[0].pixels).mean() < 1.5  # the printed digit


def test_the_jpeg_kinds(real_data):
    files = list(real_data.glob("jpeg-kinds/*.jpg"))
    assert len(files) == 7
    for file in files:
        answer = Image.open(file.with_suffix(".png")).convert("RGB")
        assert difference(prepared(file.read_bytes()).pixels, answer) <= 3, file.name
