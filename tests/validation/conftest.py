"""Inputs that the tests of validation share."""

import gzip

import numpy as np
import pytest

from support.builds import class_folders
from support.validation import scenes


@pytest.fixture
def clean():
    return scenes(90)


@pytest.fixture(scope="module")
def garments(fashion_mnist):
    def read(name, offset):
        return np.frombuffer(gzip.decompress((fashion_mnist / name).read_bytes()), np.uint8, offset=offset)

    images, labels = read("t10k-images-idx3-ubyte.gz", 16), read("t10k-labels-idx1-ubyte.gz", 8)
    return images.reshape(-1, 28, 28, 1), labels.astype(int)


@pytest.fixture
def source(tmp_path):
    return class_folders(tmp_path / "source", {"cat": 12, "dog": 8, "eel": 2})


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output"
