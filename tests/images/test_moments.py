import numpy as np
import pytest

from shardwright.images.measures.moments import channel_sums

SHAPES = [(200, 28, 28, 1), (30, 32, 32, 3), (2, 300, 70, 3), (3, 1, 1, 5), (0, 4, 4, 3)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int8, np.int16])
def test_integer_sums_are_exact(shape, dtype):
    limits = np.iinfo(dtype)
    images = np.random.default_rng(0).integers(limits.min, limits.max, shape, dtype, endpoint=True)
    images[:1] = limits.max
    sums, squares = channel_sums(images)
    assert sums.dtype == squares.dtype == np.float64
    assert sums.tolist() == images.astype(int).sum(axis=(1, 2)).tolist()
    assert squares.tolist() == (images.astype(int) ** 2).sum(axis=(1, 2)).tolist()


@pytest.mark.parametrize("shape", SHAPES[:-1])
def test_float_sums_do_not_depend_on_the_batch(shape):
    images = np.random.default_rng(0).normal(size=shape)
    together = np.array(channel_sums(images))
    assert np.array_equal(together, np.concatenate([channel_sums(one[None]) for one in images], axis=1))
    assert np.allclose(together, [images.sum(axis=(1, 2)), (images**2).sum(axis=(1, 2))])


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 7])
def test_the_sums_of_a_large_bright_image_do_not_overflow(channels):
    image = np.empty((1, 2501, 2003, channels), np.uint8)
    image[:] = levels = 255 - np.arange(channels)
    sums, squares = channel_sums(image[:, ::-1])
    assert [sums[0].tolist(), squares[0].tolist()] == [(2501 * 2003 * levels**power).tolist() for power in (1, 2)]
