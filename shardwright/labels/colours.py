"""The colour in which a class is drawn."""

import colorsys

_GOLDEN = 0.618033988749895  # steps of this share of the circle keep the first classes far apart


def colour(label: int) -> tuple[int, int, int]:
    red, green, blue = (round(255 * level) for level in colorsys.hsv_to_rgb(label * _GOLDEN % 1, 0.9, 1))
    return red, green, blue
