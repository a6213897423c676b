import numpy as np
import pyarrow as pa
import pytest

from shardwright.format.rows import MEASURES
from shardwright.images.measures import measure


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int8", "int64", "float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 7, 3), (5, 1, 2), (28, 28, 1), (300, 41, 3), (9, 9, 20)])
def test_a_image_measures_the_same_alone_and_in_a_batch(dtype, shape):
    images = np.random.default_rng(0).integers(0, 120, (7, *shape)).astype(dtype)
    schema = pa.schema(MEASURES)
    alone = pa.concat_tables(pa.table(measure(image[None]), schema) for image in images)
    assert pa.table(measure(images), schema).equals(alone)


def test_values_that_are_not_finite_give_finite_measures():
    images = np.array([np.nan, np.inf, 1e300, 0]).reshape(4, 1, 1, 1) * np.ones((4, 8, 8, 1)) * np.arange(1, 9)[:, None]
    measured = measure(images)
    assert measured["amplitude"].tolist() == measured["sharpness"].tolist() == [0, 0, 0, 0]


def test_sharpness_is_the_step_between_neighbours():
    ramp = np.broadcast_to(np.arange(0, 60, 3, dtype=np.uint8)[:, None], (1, 10, 20, 3))
    assert measure(ramp)["sharpness"] == pytest.approx([3])
