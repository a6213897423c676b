import pytest

from shardwright.errors import ShardwrightError
from shardwright.sources.arrays import spill
from support import sources as make
from support.sources import scanned

RGB, CIFAR, STL = make.noise(3), make.noise(3, 32, 32), make.noise(3, 96, 96)
GRAY, LABELS = RGB[..., 0], [2, 0, 1]


def test_identifiers_as_labels_become_names(tmp_path):
    rows = scanned(spill((RGB, [20240001, -1, 7]), str(tmp_path))).values()
    assert [(row["class_name"], row["numbered"]) for row in rows] == [("20240001", False), (None, False), ("7", False)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((RGB, [1]), "3 images and 1 labels"),
        (([RGB[0], RGB[1, :2]], [0, 1]), "differ in shape"),
        (((RGB, LABELS), (RGB, LABELS)), "splits need names"),
        ({"val": RGB, "dev": RGB}, "validation split twice"),
        (None, "Give a path"),
        ({}, "is empty"),
    ],
)
def test_arrays_that_make_no_source(tmp_path, source, message):
    with pytest.raises(ShardwrightError, match=message):
        spill(source, str(tmp_path))
