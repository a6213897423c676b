import numpy as np
import pytest
from PIL import Image

from shardwright.images.measures.likeness import compare
from support.pages import form
from support.validation import recompressed, scene


def test_a_smaller_jpeg_agrees_and_another_digit_does_not():
    assert compare(form(1234), recompressed(np.asarray(Image.fromarray(form(1234)).resize((160, 200))))) == (
        True,
        False,
    )
    assert compare(form(1234), form(1284)) == (False, False)


def test_a_part_in_another_colour_of_the_same_brightness_does_not_agree():
    other = scene(0).copy()
    other[:24, :24] = (other[:24, :24] + np.array([28, -14, 0])).clip(0, 255)
    assert compare(scene(0), other) == (False, False)


@pytest.mark.parametrize("dtype", ["uint16", "int64", "float16", "float64"])
@pytest.mark.parametrize("channels", [1, 2, 3, 5])
def test_any_samples_can_be_compared(dtype, channels):
    one, other = (np.tile(scene(seed), 2)[..., :channels].astype(dtype) for seed in (0, 1))
    assert [compare(one, b) for b in (one + 1, one[::-1], other)] == [(True, False), (False, True), (False, False)]
