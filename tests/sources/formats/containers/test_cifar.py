import os
import pickle

import numpy as np
import pytest

from shardwright.format.tfrecord import encode_features
from support import sources as make
from support.sources import contents, placed, refusal, scanned, warnings, write

RGB, CIFAR, STL = make.noise(3), make.noise(3, 32, 32), make.noise(3, 96, 96)
GRAY, LABELS = RGB[..., 0], [2, 0, 1]


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
def test_cifar_pickles_of_any_protocol(tmp_path, protocol):
    write(tmp_path, {"test_batch": make.cifar_python(CIFAR, protocol, labels=LABELS)})
    assert np.array_equal(contents(tmp_path), CIFAR)
    assert list(placed(tmp_path).values()) == [("test", "2"), ("test", "0"), ("test", "1")]


def test_a_cifar_pickle_as_python_2_wrote_it(tmp_path):
    pixels = make.planes(CIFAR[:1]).tobytes()
    batch = (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x01M\x00"
        b"\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89"
        b"T\x00\x0c\x00\x00" + pixels + b"tbU\x06labels]K\x06au."
    )
    assert np.array_equal(contents(write(tmp_path, {"data_batch_2": batch})), CIFAR[:1])
    assert "Not among those read: 1, 3, 4, 5" in warnings(tmp_path)


def test_cifar_100_keeps_its_coarse_label(tmp_path):
    write(tmp_path, {"train.bin": make.cifar_binary(CIFAR[:1], [19], [99])})
    (row,) = scanned(tmp_path, keep_columns="coarse").values()
    assert (row["class_name"], row["features"]) == ("99", encode_features({"coarse": 19}))


def test_no_source_runs_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    objects = np.array([Trap()] * 3)
    write(tmp_path, {"test_batch": pickle.dumps({"data": Trap()}), "a.npz": make.npz(x=RGB, y=objects)})
    assert "would run posix.mkdir" in refusal(tmp_path / "test_batch")
    assert "holds Python objects" in refusal(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()


def test_a_pickle_cannot_claim_memory_by_a_memo_index(tmp_path):
    assert "memo index" in refusal(write(tmp_path, {"test_batch": b"\x80\x02}r\xff\xff\xff\x7f."}))
