"""Encodings, dtypes, sizes and scales, against NumPy and Pillow."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from shardwright import ShardwrightError, augment, load
from shardwright.images.payload import encode_png
from support.builds import build, class_folders, noise
from support.reader import batches, encoded, images, numbered, publish

RARE_DTYPES = ["int16", "int32", "int64", "uint32", "uint64", "float64", "bool"]
DTYPES = [
    "uint8",
    "int8",
    "uint16",
    "float16",
    "float32",
    *(pytest.param(each, marks=pytest.mark.slow) for each in RARE_DTYPES),
]


def publish_files(root, files, shape, dtype="uint8"):
    return publish(root, files, shape=shape, dtype=dtype, encoding="original")


@pytest.mark.parametrize("dtype", DTYPES)
def test_raw_arrays_come_back_bit_for_bit(tmp_path, dtype):
    octets = numbered(5, (3, 4, 2 * np.dtype(dtype).itemsize))
    pixels = octets > 127 if dtype == "bool" else octets.view(dtype)
    found = images(publish(tmp_path, pixels), batch_size=2, scale="none", augment=augment.CenterCrop((3, 2)))
    assert found.dtype == dtype and found.tobytes() == pixels[:, :, 1:3].tobytes()


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_png_of_each_depth_and_colour(tmp_path, dtype, channels):
    pixels = numbered(3, (4, 5, channels * np.dtype(dtype).itemsize)).view(dtype)
    dataset = publish_files(tmp_path, [encode_png(each) for each in pixels], pixels.shape[1:], dtype)
    np.testing.assert_allclose(images(dataset, batch_size=2), pixels / np.iinfo(dtype).max, rtol=1e-6)


def test_original_files_of_mixed_kinds_decode_as_in_pillow(tmp_path):
    rgb = numbered(1, (24, 20, 3))[0]
    files = [encoded(each, kind) for each in (rgb, rgb[..., 0]) for kind in ("JPEG", "PNG")]
    files.append(encoded(rgb, "JPEG", progressive=True, subsampling=0))
    expected = [Image.open(io.BytesIO(file)).convert("RGB") for file in files]
    np.testing.assert_array_equal(
        images(publish_files(tmp_path, files, rgb.shape), batch_size=5, scale="none"), expected
    )


@pytest.mark.parametrize("fit", ["crop", "pad", "stretch"])
def test_size_fits_images_of_any_size_as_pillow_does(tmp_path, fit):
    originals = [Image.fromarray(noise("x", 3, 3)).resize(size) for size in ((64, 24), (16, 48), (8, 6), (16, 12))]
    dataset = publish_files(tmp_path / "files", [encoded(np.array(each)) for each in originals], (None, None, 3))
    resize = {"crop": ImageOps.fit, "pad": ImageOps.pad, "stretch": Image.Image.resize}[fit]
    expected = np.float32([resize(each, (16, 12), Image.Resampling.BILINEAR) for each in originals])
    options = {"batch_size": 4, "size": (12, 16), "fit": fit, "scale": "none"}
    found = images(dataset, **options)
    assert found.dtype == np.uint8 and abs(found - expected).mean((1, 2, 3)).max() < 1
    raw = publish(tmp_path / "raw", np.array(originals[0])[None])
    np.testing.assert_allclose(np.int16(images(raw, **options)), found[:1], atol=1)


def test_images_of_any_size_need_size_or_batches_of_one(tmp_path):
    originals = [noise("a", 4, 6), noise("b", 5, 3)]
    dataset = publish_files(tmp_path, [encoded(each) for each in originals], (None, None, 3))
    found = batches(dataset, batch_size=1, scale="none", channels_first=True)
    for (batch, _), original in zip(found, originals, strict=True):
        np.testing.assert_array_equal(batch, original.transpose(2, 0, 1)[None])
    for options in ({"batch_size": 2}, {"batch_size": 1, "augment": "face"}):
        with pytest.raises(ShardwrightError, match="size=224"):
            load(dataset, **options)


def test_each_scale_on_a_real_build(tmp_path):
    build(class_folders(tmp_path / "in", {"cat": 4, "dog": 3}), tmp_path / "out", encoding="png")
    (batch,) = batches(tmp_path / "out", batch_size=7, scale="none", as_dict=True, one_hot=True)
    keys = [key.decode() for key in batch["key"]]
    np.testing.assert_array_equal(batch["data"], [noise(key) for key in keys])
    assert batch["label"].tolist() == [[key.startswith(name) for name in ("cat", "dog")] for key in keys]
    unit = batch["data"] / 255
    expected = {"unit": unit, "symmetric": 2 * unit - 1}
    for scale, axes in (("dataset", (0, 1, 2)), ("image", (1, 2, 3))):
        expected[scale] = (unit - unit.mean(axes, keepdims=True)) / unit.std(axes, keepdims=True)
    for scale, values in expected.items():
        found = images(tmp_path / "out", batch_size=7, scale=scale, augment=augment.CenterCrop((10, 12)))
        assert found.dtype == np.float32
        np.testing.assert_allclose(found, values, atol=1e-4, err_msg=scale)


def test_values_with_no_known_range_are_never_divided(tmp_path):
    pixels = np.int16(numbered(4, (3, 3, 2))) - 1000
    pixels[..., 1] = 5
    dataset = publish(tmp_path, pixels, mean=[-900, 5], std=[50, 0])
    np.testing.assert_array_equal(images(dataset, batch_size=4), np.float32(pixels), strict=True)
    standard = (pixels - [-900, 5]) / [50, 1]
    np.testing.assert_allclose(images(dataset, batch_size=4, scale="dataset"), standard, atol=1e-5)
    with pytest.raises(ShardwrightError, match="int16 images have no known range"):
        load(dataset, batch_size=4, scale="unit")


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_standardising_an_image_does_not_depend_on_its_range(tmp_path, dtype):
    faint = numbered(2, (4, 4, 1)) % 4
    pixels = np.array([faint[0], faint[1] * 0 + 9], dtype) * np.array(1e-3 if dtype == "float32" else 1, dtype)
    expected = [(faint[0] - faint[0].mean()) / faint[0].std(), np.zeros((4, 4, 1))]
    np.testing.assert_allclose(images(publish(tmp_path, pixels), batch_size=2, scale="image"), expected, atol=1e-4)


def test_the_users_own_mean_and_std(tmp_path):
    pixels = numbered(4, (3, 5, 3))
    dataset, mean, std = publish(tmp_path, pixels), (0.485, 0.456, 0.406), np.array([0.229, 0.224, 0.225])
    np.testing.assert_allclose(images(dataset, batch_size=3, scale=(mean, std)), (pixels / 255 - mean) / std, atol=1e-5)
    np.testing.assert_allclose(images(dataset, batch_size=3, scale=[0.5, 0.25]), pixels / 255 * 4 - 2, atol=1e-5)
    mistakes = {
        "by 255": (127.5, 127.5),
        "above 0": (0.5, 0),
        "finite": (None, 1),
        "list of 3": (mean[:2], std),
        "must be .mean, std": mean,
    }
    for message, scale in mistakes.items():
        with pytest.raises(ShardwrightError, match=message):
            load(dataset, batch_size=2, scale=scale)
