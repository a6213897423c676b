import numpy as np
import pytest

from shardwright.errors import ShardwrightError
from shardwright.options.image import ImageOptions
from shardwright.options.recipe import Recipe


@pytest.mark.parametrize(
    ("name", "spellings", "value"),
    [
        ("size", [128, "128", "128x128", [128], (128, 128), np.int64(128)], (128, 128)),
        ("size", ["96x128", "96 X 128", "96×128", "96,128", [96, 128]], (96, 128)),
        ("background", ["black", "Black", "#000", "#000000", 0, "0", "0, 0, 0", [0, 0, 0]], (0, 0, 0)),
        ("background", ["#336699", "51,102,153"], (51, 102, 153)),
        ("color", ["gray", "Grey", "grayscale"], "gray"),
        ("encoding", ["jpeg", "JPG"], "jpeg"),
        ("dtype", ["float32", "Float32", "<f4", np.float32, np.dtype("f4")], "float32"),
        ("transform", ["numpy:flipud", np.flipud], "numpy:flipud"),
        ("max_pixels", [1000, "1000"], 1000),
    ],
)
def test_every_spelling_gives_one_value_that_survives_the_manifest(name, spellings, value):
    for spelling in spellings:
        options = ImageOptions(**{name: spelling})
        assert getattr(options, name) == value
        assert ImageOptions(**options.model_dump(mode="json")) == options


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[({"size": size}, "96x128") for size in (0, -1, "big", "1x2x3", 1.5, True, 20_000, "")],
        *[({"background": color}, "gray level") for color in ("blurple", 256, [1, 2], "#00000080")],
        *[({"dtype": dtype}, "NumPy integer") for dtype in ("text", "object", "complex64", ">u2", "u1,u1")],
        *[({"transform": name}, "faces:align") for name in ("faces.align", "faces.py:align", "a/b:c", lambda x: x)],
        ({"transform": "__main__:align"}, "a module of its own"),
        ({"quality": 101}, "100"),
        ({"fit": "pad"}, "needs --size"),
        ({"fit": "shorter", "size": "3x4"}, "one number"),
        ({"encoding": "original", "size": 8}, "--size changes it"),
        ({"quality": 80, "size": 8}, "the encoding is raw"),
        ({"dtype": "uint16", "size": 8, "fit": "shorter"}, "JPEG holds only uint8"),
        ({"dtype": "float32", "encoding": "png"}, "PNG holds only"),
    ],
)
def test_bad_and_contradictory_options_are_refused(options, message):
    with pytest.raises(ShardwrightError, match=message):
        Recipe.parse(options)
