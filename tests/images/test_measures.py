import numpy as np
import pytest

from shardwright.images.measures.sharpness import sharpness


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float64"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 7, 3), (5, 1, 2), (28, 28, 1), (300, 41, 3), (9, 9, 20)])
def test_an_image_measures_the_same_alone_and_in_a_batch(dtype, shape):
    images = np.random.default_rng(0).integers(0, 120, (7, *shape)).astype(dtype)
    assert sharpness(images).tolist() == [sharpness(image[None])[0] for image in images]


def test_values_that_are_not_finite_give_a_finite_sharpness():
    images = np.array([np.nan, np.inf, 1e300, 0]).reshape(4, 1, 1, 1) * np.ones((4, 8, 8, 1)) * np.arange(1, 9)[:, None]
    assert sharpness(images).tolist() == [0, 0, 0, 0]


def test_sharpness_is_the_step_between_neighbours():
    ramp = np.broadcast_to(np.arange(0, 60, 3, dtype=np.uint8)[:, None], (1, 10, 20, 3))
    assert sharpness(ramp) == pytest.approx([3])
