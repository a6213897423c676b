"""Which remembered image a new one is taken for, among look-alikes and in any number of partitions."""

import numpy as np
import pytest

from support.recall import Shot, night
from support.validation import recompressed, scene


def frame(number):
    """Of a slow fade, in which neighbours are near copies."""
    return np.rint(scene(0) * (1 - number / 50) + scene(1) * number / 50).astype(np.uint8)


def split_of(number):
    return "test" if number % 3 == 0 else "train"


@pytest.mark.parametrize("parts", [1, 2, 7])
@pytest.mark.parametrize("lossy", [False, True])
def test_frames_under_shifted_numbers_keep_their_own_splits(parts, lossy):
    old = [Shot(f"{n}.png", frame(2 * n), split_of(n)) for n in range(20)]
    saved = [(recompressed(shot.pixels, 90), None, "JPEG") if lossy else (shot.pixels,) for shot in old]
    found = night([Shot(f"{n + 1}.img", *rest) for n, rest in enumerate(saved)], left_tonight=old, parts=parts)
    assert [found[f"{n + 1}.img"][0] for n in range(20)] == [shot.split for shot in old]


@pytest.mark.parametrize("parts", [1, 5])
def test_a_look_alike_is_not_the_image(parts):
    video = [Shot(f"{n}.jpg", frame(n), "test", "JPEG") for n in range(6)]
    lone, gone = Shot("lone.png", scene(2), "test"), Shot("gone.png", scene(3), "test")
    retouched = lone.pixels.copy()
    retouched[20:24, 30:34] += 25
    new = [
        Shot("next.jpg", frame(6), format="JPEG"),
        Shot("retouched.png", retouched),
        Shot("copy.jpg", recompressed(lone.pixels, 90), format="JPEG"),
        Shot("upside down.png", gone.pixels[::-1]),
    ]
    found = night(new, staying=[*video, lone], left_earlier=[gone], parts=parts)
    held_as = {key: held for key, (_, held) in found.items()}
    assert held_as == {"next.jpg": None, "retouched.png": None, "copy.jpg": "lone.png", "upside down.png": "gone.png"}


def test_a_name_counts_only_for_an_image_that_nothing_looks_like():
    old = [Shot("1.png", scene(1), "test"), Shot("2.png", scene(2), "test")]
    new = [Shot("1.png", scene(8)), Shot("2.jpg", scene(9)), Shot("3.jpg", recompressed(scene(1)), format="JPEG")]
    held_as = {key: held for key, (_, held) in night(new, left_tonight=old).items()}
    assert held_as == {"1.png": None, "2.jpg": "2.png", "3.jpg": "1.png"}


def test_flat_images_are_known_by_their_pixels_alone():
    gray, other = (np.full((8, 8, 3), value, np.uint8) for value in (100, 101))
    found = night([Shot("same", gray), Shot("other", other)], staying=[Shot("gray", gray, "test")])
    assert found == {"same": ("test", "gray"), "other": (None, None)}
