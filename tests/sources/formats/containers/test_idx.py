import numpy as np
import pytest

from support import sources as make
from support.sources import contents, placed, refusal, splits, write

RGB, CIFAR, STL = make.noise(3), make.noise(3, 32, 32), make.noise(3, 96, 96)
GRAY, LABELS = RGB[..., 0], [2, 0, 1]
IDX = make.idx_pair("train", GRAY, LABELS)
IMAGES, NUMBERS = IDX


def test_two_copies_of_an_idx_file_count_once(tmp_path):
    packed = make.idx_pair("raw/train", GRAY, LABELS, make.gz, ".gz") | make.idx_pair("raw/t10k", GRAY[:1], [0])
    write(tmp_path, packed | {"raw/train-images.idx3-ubyte": IDX[IMAGES]})
    assert splits(tmp_path) == {"train": 3, "test": 1}
    assert list(placed(tmp_path / "raw/t10k-images-idx3-ubyte")) == ["t10k-images-idx3-ubyte:0"]


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f4", "f8"])
def test_idx_types_come_in_native_order(tmp_path, dtype):
    images = (GRAY / 2 - 9).astype(dtype)
    found = contents(write(tmp_path, make.idx_pair("train", images, LABELS)))
    assert found.dtype == dtype
    assert np.array_equal(found[..., 0], images)


def test_one_of_emnists_sets_is_chosen_inside_its_zip(tmp_path):
    files = {}
    for stem, count in {"digits-train": 3, "digits-test": 1, "mnist-train": 2}.items():
        files |= make.idx_pair(f"gzip/emnist-{stem}", GRAY[:count], LABELS[:count], make.gz, ".gz")
    source = write(tmp_path, {"gzip.zip": make.zipped(files)}) / "gzip.zip"
    assert "several datasets: gzip/emnist-digits, gzip/emnist-mnist" in refusal(source)
    assert splits(source, files="emnist-digits-*") == {"train": 3, "test": 1}
