"""Crops that are planned before decoding, against Pillow and against the same steps on whole decoded images."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from shardwright import ShardwrightError, augment, load
from shardwright.images.payload import encode_png
from support.reader import cluster, encoded, images, joined, numbered, publish, windows


def photo(height, width, grain=6):
    coarse = numbered(1, (height // grain + 2, width // grain + 2, 3))[0]
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def opened(file):
    return Image.open(io.BytesIO(file)).convert("RGB")


def mixed(root, files, channels=3, dtype="uint8"):
    return publish(root, files, shape=(None, None, channels), dtype=dtype, encoding="original")


def test_plain_crops_of_any_size_and_kind_are_exactly_pillows_pixels(tmp_path):
    kinds = [
        encoded(photo(50, 70), "JPEG"),
        encoded(photo(67, 41), "JPEG", subsampling=1),
        encoded(photo(40, 90), "JPEG", progressive=True),
        encoded(photo(45, 45)[..., 0], "JPEG"),
        encoded(photo(33, 52)),
        encoded(photo(20, 24), "JPEG"),
    ]
    files = kinds * 20
    found = images(
        mixed(tmp_path, files), batch_size=60, scale="none", augment=[augment.Flip(), augment.RandomCrop((20, 24))]
    )
    places = windows(found, [np.array(opened(file)) for file in files])
    assert len(set(places)) > 90 and 40 < sum(flipped for _, _, flipped in places) < 80


def test_the_imagenet_preset_reaches_the_sides_at_every_scale(tmp_path):
    """Red counts the rows and green the columns, so a result shows which box it came from."""
    sides = [(30, 90), (100, 60), (250, 333), (601, 402)]
    charts = [
        np.uint8(np.dstack([*(np.indices(each) + 0.5) * 255 / np.reshape(each, (2, 1, 1)), np.zeros(each)]).round())
        for each in sides
    ]
    files = [encoded(chart, "JPEG", quality=100, subsampling=0) for chart in charts] * 30
    options = {"batch_size": 60, "size": 16, "augment": "imagenet", "scale": "none"}
    found = np.int16(images(mixed(tmp_path / "jpeg", files), **options))
    whole = images(mixed(tmp_path / "png", [encoded(chart) for chart in charts] * 30), **options)
    # A box is rounded to decoded pixels. That moves it by at most half a pixel of the result, or 255 / 16 / 2 levels.
    assert found.shape == (120, 16, 16, 3) and abs(found - whole).max() <= 8 and abs(found - whole).mean() < 1
    wide = found[::4, ..., 1]
    assert wide.min() < 30 and wide.max() > 225  # the middle square has only 85 to 170
    assert 40 < (found[:, 0, 0, 1] > found[:, 0, -1, 1]).sum() < 80


@pytest.mark.parametrize("dtype", ["uint8", pytest.param("uint16", marks=pytest.mark.slow)])
def test_files_get_the_boxes_that_arrays_get(tmp_path, dtype):
    unit = np.iinfo(dtype).max // 255
    pixels = np.array([photo(130, 150).astype(dtype) * unit] * 24)
    steps = [augment.ResizedCrop((40, 48)), augment.Flip(vertical=True)]
    options = {"batch_size": 24, "augment": steps, "scale": "none"}
    files = publish(tmp_path / "png", [encode_png(pixels[0])] * 24, shape=(130, 150, 3), dtype=dtype, encoding="png")
    difference = np.int32(images(files, **options)) - images(publish(tmp_path / "raw", pixels), **options)
    assert abs(difference).max() <= 2 * unit
    with pytest.raises(ShardwrightError, match="larger than the 130×150"):
        load(files, batch_size=2, augment=augment.CenterCrop(140))


def test_the_evaluation_crop_is_antialiased_as_in_pillow(tmp_path):
    sharp = [
        encoded(numbered(1, (*sides, 3))[0], kind)
        for sides, kind in [((47, 63), "JPEG"), ((60, 40), "PNG"), ((160, 200), "PNG"), ((16, 24), "JPEG")]
    ]
    large = [encoded(photo(side, side * 3 // 2, side // 8), "JPEG", quality=95) for side in (80, 160, 401, 1200)]
    files = [*sharp, *large, encoded(numbered(1, (400, 400, 3))[0], "JPEG")]
    found = images(mixed(tmp_path, files), batch_size=9, size=32, augment=augment.CenterCrop(28), scale="none")
    expected = np.int16([ImageOps.fit(opened(file), (32, 32), Image.Resampling.BILINEAR) for file in files])
    errors = abs(found - expected[:, 2:30, 2:30])
    assert errors[:4].max() <= 1 and errors[4:].mean((1, 2, 3)).max() < 2.5


def test_padding_is_exactly_zero_round_an_image_that_is_decoded_at_a_smaller_scale(tmp_path):
    kinds = [((201, 403), "JPEG"), ((1001, 322), "JPEG"), ((65, 129), "JPEG"), ((99, 200), "PNG"), ((9, 16), "JPEG")]
    files = [encoded(photo(*sides, max(sides) // 4) // 2 + 128, kind) for sides, kind in [*kinds, ((2, 300), "JPEG")]]
    found = images(mixed(tmp_path, files), batch_size=6, size=32, fit="pad", scale="none")
    for image, whole in zip(found, map(opened, files), strict=True):
        width, height = (max(round(side * 32 / max(whole.size)), 1) for side in whole.size)
        expected = np.zeros((32, 32, 3), np.int16)
        expected[(32 - height) // 2 :, (32 - width) // 2 :][:height, :width] = whole.resize(
            (width, height), Image.Resampling.BILINEAR
        )
        np.testing.assert_array_equal(image == 0, expected == 0)
        assert abs(image - expected)[expected > 0].mean() < 2.5


def test_crops_repeat_after_start_step_and_on_any_cluster(tmp_path):
    dataset = mixed(tmp_path, [encoded(photo(40 + 9 * i, 150 - 7 * i), "JPEG") for i in range(15)])
    steps = [*augment.imagenet(16), augment.ResizedCrop(12), augment.ColorJitter(brightness=0.2)]

    def run(workers, local, **options):
        found = cluster(dataset, workers, local, batch_size=6, shuffle=True, epochs=2, augment=steps, **options)
        return np.concatenate([joined(step, "data") for step in found])

    whole = run(1, 1)
    np.testing.assert_array_equal(run(1, 3, start_step=2, remainder="pad"), whole[12:])
    assert len(np.unique(whole, axis=0)) == 30


def test_an_image_that_is_too_small_is_named_and_a_late_crop_is_refused(tmp_path):
    dataset = mixed(tmp_path, [encoded(photo(30, 30), "JPEG"), encoded(photo(19, 40), "JPEG")])
    with pytest.raises(tf.errors.OpError, match=r"CenterCrop\(size=20\) is larger than the 19x40 image 1\."):
        images(dataset, batch_size=2, augment=augment.CenterCrop(20))
    for steps in ([augment.Rotate(5), augment.CenterCrop(8)], [augment.Flip()], "imagenet"):
        with pytest.raises(ShardwrightError, match="size=224"):
            load(dataset, batch_size=2, augment=steps)
