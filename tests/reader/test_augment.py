"""Each step against NumPy, SciPy or colorsys. What a step drew is read off its output."""

import colorsys

import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage, stats

from shardwright import ShardwrightError, augment, load
from support.reader import cluster, images, joined, numbered, publish, windows

COUNT = 200


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    pixels = numbered(COUNT, (9, 10, 3))
    return publish(tmp_path_factory.mktemp("noise"), pixels), pixels


@pytest.fixture(scope="module")
def charts(tmp_path_factory):
    """Images whose channels are each pixel's row, its column, and noise."""
    pixels = np.random.default_rng(0).random((COUNT, 36, 45, 3), np.float32)
    pixels[..., :2] = np.moveaxis(np.indices((36, 45)), 0, -1)
    return publish(tmp_path_factory.mktemp("charts"), pixels), pixels


def augmented(dataset, steps):
    return images(dataset, batch_size=COUNT, augment=steps, scale="none")


def affine_maps(results, pixels):
    """The 2×3 map from each result's (row, column, 1) to its chart's, once SciPy makes the same image with it."""
    points = np.moveaxis(np.indices(results.shape[1:3]), 0, -1)
    row, column = results.shape[1] // 2, results.shape[2] // 2
    middle = np.s_[row - 5 : row + 5, column - 5 : column + 5]
    given = np.c_[points[middle].reshape(-1, 2), np.ones(100)]
    maps = np.array([np.linalg.lstsq(given, result[middle][..., :2].reshape(-1, 2))[0].T for result in results])
    for result, source, matrix in zip(results, pixels, maps, strict=True):
        expected = ndimage.affine_transform(
            source[..., 2], matrix, output_shape=result.shape[:2], order=1, mode="reflect"
        )
        np.testing.assert_allclose(result[..., 2], expected, atol=0.02)
    return maps


def degrees(maps):
    """Of maps that must be rigid."""
    np.testing.assert_allclose(maps[..., :2] @ maps[..., :2].mT, [np.eye(2)] * len(maps), atol=2e-3)
    return np.degrees(np.arctan2(maps[:, 1, 0], maps[:, 0, 0]))


def spans(values, low, high):
    """Whether they stay within the range, and reach near both of its ends."""
    shares = (np.array([np.min(values), np.max(values)]) - low) / (high - low)
    return -0.02 < shares[0] < 0.1 and 0.9 < shares[1] < 1.02


def test_crops_take_every_place_or_the_middle(noise):
    dataset, pixels = noise
    found = windows(augmented(dataset, augment.RandomCrop((7, 6))), pixels)
    assert set(found) == {(top, left, False) for top in range(3) for left in range(5)}
    np.testing.assert_array_equal(augmented(dataset, augment.CenterCrop((5, 7))), pixels[:, 2:7, 1:8])


def test_flips_mirror_half_of_the_images_each_by_its_own_choice(noise):
    dataset, pixels = noise
    results = augmented(dataset, [augment.Flip(), augment.Flip(vertical=True)])
    counts = [(results == np.flip(pixels, axes)).all((1, 2, 3)).sum() for axes in ((), 1, 2, (1, 2))]
    assert sum(counts) == COUNT and min(counts) > 30


def test_the_cifar_preset_pads_by_four_crops_and_flips(noise):
    dataset, pixels = noise
    results = augmented(dataset, "cifar")
    tops, lefts, flips = zip(*windows(results, np.pad(pixels, [(0, 0), (4, 4), (4, 4), (0, 0)])), strict=True)
    assert results.shape == pixels.shape
    assert set(tops) == set(lefts) == set(range(9)) and 70 < sum(flips) < 130


def test_rotation_is_about_the_centre_and_reflects_at_the_edges(charts):
    maps = affine_maps(augmented(charts[0], augment.Rotate(60)), charts[1])
    assert spans(degrees(maps), -60, 60)
    np.testing.assert_allclose(maps @ [17.5, 22, 1], [[17.5, 22]] * COUNT, atol=0.01)


def test_the_face_preset_turns_crops_and_flips(charts):
    results = augmented(charts[0], "face")
    maps = affine_maps(results, charts[1])
    assert results.shape[1:3] == (32, 40)
    assert spans(degrees(maps), -5, 5) and 70 < (maps[:, 1, 1] < 0).sum() < 130
    turn = maps[..., :2] * np.sign(maps[:, None, [0, 1], [0, 1]])
    corners = np.einsum("bji,bj->bi", turn, maps @ [15.5, 19.5, 1] - [17.5, 22]) + np.array([2, 2.5])
    np.testing.assert_allclose(corners, corners.round(), atol=0.02)
    assert [set(side) for side in corners.round().T] == [set(range(5)), set(range(6))]
    assert load(charts[0], batch_size=2, size=16, augment="face").element_spec[0].shape[1:] == (16, 16, 3)


def test_a_resized_crop_has_the_area_and_ratio_asked_for(charts):
    results = augmented(charts[0], augment.ResizedCrop((20, 24), area=(0.1, 0.4), ratio=(0.5, 2)))
    maps = affine_maps(results, charts[1])
    starts, ends = maps @ [-0.5, -0.5, 1] + 0.5, maps @ [19.5, 23.5, 1] + 0.5
    height, width = (ends - starts).T
    assert spans(height * width / (36 * 45), 0.1, 0.4) and spans(np.log2(width / height), -1, 1)
    assert spans(starts[:, 0] / (36 - height), 0, 1) and spans(starts[:, 1] / (45 - width), 0, 1)


def test_further_attempts_give_torchvisions_boxes_in_place_of_shrunk_ones(charts):
    random = np.random.default_rng(0)
    area, ratio = random.uniform(0.4, 1, 10**5) * 36 * 45, 2 ** random.uniform(-1, 1, 10**5)
    fitting = area[(area / ratio <= 36**2) & (area * ratio <= 45**2)]
    results = augmented(charts[0], augment.ResizedCrop((20, 24), area=(0.4, 1), ratio=(0.5, 2), attempts=10))
    maps = affine_maps(results, charts[1])
    height, width = maps[:, 0, 0] * 20, maps[:, 1, 1] * 24
    assert ((height > 35.98) | (width > 44.98)).sum() < 8  # with one attempt, about half
    assert stats.ks_2samp(height * width, fitting).pvalue > 0.01
    with pytest.raises(ShardwrightError, match="attempts=0"):
        augment.ResizedCrop(8, attempts=0)


@pytest.mark.slow
def test_interpolated_integers_are_rounded(noise, tmp_path):
    steps = [augment.Rotate(30), augment.ResizedCrop(8)]
    exact = augmented(publish(tmp_path, np.float32(noise[1])), steps)
    np.testing.assert_allclose(augmented(noise[0], steps), exact, atol=0.5)


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation", "hue"])
def test_colour_jitter_changes_what_is_named(noise, tmp_path, name):
    pixels = np.float32(noise[1] / 255)
    results = augmented(publish(tmp_path, pixels), augment.ColorJitter(**{name: 0.3}))
    before, after = (np.float64(each).reshape(COUNT, -1, 3) for each in (pixels, results))
    if name == "contrast":
        before, after = (each - before.mean((1, 2), keepdims=True) for each in (before, after))
    elif name != "brightness":
        (y, i, q), (new_y, new_i, new_q) = (colorsys.rgb_to_yiq(*np.moveaxis(each, 2, 0)) for each in (before, after))
        np.testing.assert_allclose(new_y, y, atol=0.01)
        before, after = (i + 1j * q)[..., None], (new_i + 1j * new_q)[..., None]
    factors = (after * before.conj()).sum((1, 2)) / (abs(before) ** 2).sum((1, 2))
    np.testing.assert_allclose(after, before * factors[:, None, None], atol=0.02)
    if name == "hue":
        assert spans(np.angle(factors) / (2 * np.pi), -0.3, 0.3) and abs(abs(factors) - 1).max() < 0.01
    else:
        assert spans(factors.real, 0.7, 1.3) and abs(factors.imag).max() < 0.01


@pytest.mark.slow
def test_jittered_integers_saturate(noise, tmp_path):
    step = augment.ColorJitter(brightness=0.9, contrast=0.9, saturation=0.5, hue=0.1)
    exact = augmented(publish(tmp_path, np.float32(noise[1])), step)
    assert exact.min() < 0 and exact.max() > 255
    np.testing.assert_allclose(augmented(noise[0], step), exact.clip(0, 255), atol=0.501)


def test_a_numpy_function_is_a_step_with_static_shapes(noise):
    def invert(image):
        image ^= 255
        return image

    gray = augment.NumpyFunction(lambda image: image.mean(2, np.float32)[..., None], shape=(5, 6, 1), dtype="float32")
    steps = [augment.NumpyFunction(invert), augment.CenterCrop((5, 6)), gray]
    loaded = load(noise[0], batch_size=COUNT, remainder="drop", augment=steps)
    assert loaded.element_spec[0] == tf.TensorSpec([COUNT, 5, 6, 1], tf.float32)
    np.testing.assert_allclose(next(iter(loaded))[0], (255 - noise[1][:, 2:7, 2:8]).mean(3, keepdims=True), rtol=1e-6)
    with pytest.raises(tf.errors.OpError, match=r"returned float64 \(9, 10, 3\), and uint8"):
        augmented(noise[0], augment.NumpyFunction(lambda image: image / 2))


def test_random_choices_repeat_after_start_step_and_on_any_cluster_and_differ_by_epoch_and_seed(tmp_path):
    dataset = publish(tmp_path, np.repeat(numbered(1, (18, 18, 3)), 15, 0))
    steps = [
        *augment.face(16),
        augment.ColorJitter(brightness=0.2, contrast=0.2, saturation=0.2, hue=0.1),
        augment.NumpyFunction(lambda image, rng: rng.permutation(image), random=True),
    ]

    def run(workers, local, **options):
        found = cluster(dataset, workers, local, batch_size=6, shuffle=True, epochs=2, augment=steps, **options)
        return np.concatenate([joined(step, "data") for step in found])

    whole = run(1, 1)
    np.testing.assert_array_equal(run(2, 3, start_step=2, remainder="pad"), whole[12:])
    assert len(np.unique([*whole, *run(1, 1, seed=1)], axis=0)) == 60


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: augment.Rotate(-5), "from 0 to 180"),
        (lambda: augment.RandomCrop(0.9), "whole number"),
        (lambda: augment.CenterCrop(10), "larger than the 9×10 images"),
        (lambda: augment.PadAndCrop(-1), "at least 0"),
        (lambda: augment.ResizedCrop(4, area=(0.5, 2)), "low <= high <= 1"),
        (lambda: augment.ColorJitter(), "would change nothing"),
        (lambda: augment.ColorJitter(hue=0.6), "from 0 to 0.5"),
        (lambda: augment.NumpyFunction("blur"), "function of one image"),
        (lambda: augment.NumpyFunction(abs, shape=(4, 4)), "height, width, channels"),
    ],
)
def test_mistakes_are_refused_in_plain_words(noise, make, message):
    with pytest.raises(ShardwrightError, match=message):
        load(noise[0], batch_size=2, augment=make())
