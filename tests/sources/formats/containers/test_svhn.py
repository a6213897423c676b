import numpy as np
import pytest

from support import sources as make
from support.sources import contents, placed, write

RGB, CIFAR, STL = make.noise(3), make.noise(3, 32, 32), make.noise(3, 96, 96)


@pytest.mark.parametrize("compress", [True, False])
def test_svhn_with_labels_as_doubles_and_an_extra_split(tmp_path, compress):
    write(tmp_path, {"extra_32x32.mat": make.svhn(RGB, [10, 9, 1], compress, float)})
    assert list(placed(tmp_path).values()) == [("extra", "0"), ("extra", "9"), ("extra", "1")]
    assert np.array_equal(contents(tmp_path), RGB)
