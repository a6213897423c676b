"""Files and folders without read permission, excluded or not."""

import ctypes
import os
import shlex

import pytest

from shardwright.errors import BuildFailure
from support import sources as make
from support.builds import build, class_folders, index

RGB = make.noise(2)


@pytest.fixture(autouse=True)
def permissions_apply():
    """Root reads anything, unless it sets aside the two Linux capabilities that let it."""
    if os.geteuid():
        yield
        return
    libc, header, sets = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, sets) == 0
    effective = sets[0]
    sets[0] &= ~0b110
    assert libc.capset(header, sets) == 0
    yield
    sets[0] = effective
    libc.capset(header, sets)


@pytest.mark.parametrize("path", ["notes.txt", "private", "cat/my notes", "cat/9.png"])
def test_the_message_gives_the_exclude_that_works(tmp_path, path):
    source = class_folders(tmp_path / "in", {"cat": 2, "dog": 2})
    make.write(source, [f"{path}/1.png" if path == "private" else path])
    (source / path).chmod(0)
    with pytest.raises(BuildFailure) as caught:
        build(source, tmp_path / "out")
    assert f"{source / path} cannot be read" in str(caught.value)
    assert shlex.split(str(caught.value))[-2:] == ["--exclude", path]
    assert build(source, tmp_path / "out", exclude=path).splits == {"train": 4}
    assert index(tmp_path / "out")[path]["fate"] == "excluded"


def test_an_excluded_container_is_never_opened(tmp_path):
    shard = make.parquet({"image": make.image_column(RGB), "label": [0, 1]})
    source = make.write(tmp_path / "in", {"train-0.parquet": shard, "train-1.parquet": shard})
    (source / "train-0.parquet").chmod(0)
    with pytest.raises(BuildFailure, match=r"--exclude train-0\.parquet"):
        build(source, tmp_path / "out")
    assert build(source, tmp_path / "out", exclude="train-0.parquet").splits == {"train": 2}
    assert index(tmp_path / "out")["train-0.parquet"]["fate"] == "excluded"


def test_excluding_images_leaves_their_labels_unread(tmp_path):
    arrays = {"x_train": RGB, "y_train": [0, 1], "x_test": RGB, "y_test": [0, 1]}
    source = make.write(tmp_path / "in", {f"{name}.npy": make.npy(array) for name, array in arrays.items()})
    assert build(source, tmp_path / "out", exclude="x_test*").splits == {"train": 2}
