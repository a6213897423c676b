"""Images that are mostly frame."""

import numpy as np
from PIL import Image, ImageDraw


def stave(seed):
    """A line of notes on a white page, between black bars. Only the notes differ from seed to seed."""
    page = np.zeros((512, 512, 3), np.uint8)
    page[165:347] = 255
    page[245:270:5, 20:492] = 0
    for x, y in zip(range(30, 480, 23), np.random.default_rng(seed).integers(240, 270, 20), strict=True):
        page[y : y + 5, x : x + 6] = page[y : y + 18, x] = 0
    return page


def form(number):
    """One printed form, with a number filled in."""
    page = Image.new("RGB", (240, 300), "white")
    draw = ImageDraw.Draw(page)
    draw.rectangle((20, 20, 150, 50), "navy")
    for row, right in enumerate((220, 120, 180, 90)):
        draw.rectangle((20, 80 + 50 * row, right, 110 + 50 * row), "silver", "black")
    draw.text((160, 238), f"No. {number}", "black", font_size=14)
    return np.asarray(page)
