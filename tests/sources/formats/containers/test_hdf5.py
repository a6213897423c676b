import gzip
import io

import h5py
import numpy as np
import pytest

from shardwright.errors import ShardwrightError
from support.builds import build, records
from support.sources import contents, opened, placed, splits

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 8, 9, 3), np.uint8)
LABELS = np.arange(6) % 2


def write(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            if isinstance(array, np.ndarray):
                file.create_dataset(name, data=array, **options)
            else:
                file[name] = array
    return path


def labels(path, **options):
    return [label for _, label in placed(path, **options).values()]


@pytest.mark.parametrize("options", [{}, {"compression": "gzip", "shuffle": True}, {"compression": "lzf"}])
@pytest.mark.parametrize("stored", [IMAGES, IMAGES.transpose(0, 3, 1, 2), IMAGES.astype(">f4")])
def test_images_and_labels_are_exact(tmp_path, stored, options):
    path = write(tmp_path / "set.h5", {"images": stored, "labels": LABELS}, **options)
    assert np.array_equal(contents(path), IMAGES)
    assert labels(path) == list("010101")


def test_a_file_for_each_array_and_split_with_the_downloads_beside_them(tmp_path):
    for split in ("train", "valid"):
        for name, array in (("x", IMAGES), ("y", LABELS.reshape(6, 1, 1, 1))):
            path = write(tmp_path / f"patch_level_2_split_{split}_{name}.h5", {name: array})
            path.with_suffix(".h5.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    assert splits(tmp_path) == {"train": 6, "validation": 6}
    assert labels(tmp_path) == list("01" * 6)


def test_groups_name_splits_and_text_names_classes(tmp_path):
    names = np.array(["ash", "öak"] * 3, h5py.string_dtype())
    arrays = {f"{split}/{name}": a for split in ("train", "test") for name, a in (("data", IMAGES), ("target", names))}
    result = build(write(tmp_path / "set.hdf5", arrays), tmp_path / "out")
    assert result.splits == {"train": 6, "test": 6}
    found = {record["key"]: (record["data"], record["label"]) for record in records(tmp_path / "out", "test")}
    assert found == {f"set.hdf5:test/data:{i}": (IMAGES[i].tobytes(), i % 2) for i in range(6)}


def test_class_names_are_read_and_another_group_is_no_split(tmp_path):
    arrays = {"set/x": IMAGES, "set/y": LABELS, "list_classes": np.array([b"non-cat", b"cat"])}
    path = write(tmp_path / "set.h5", arrays)
    assert (opened(path).classes, splits(path)) == (["non-cat", "cat"], {None: 6})


@pytest.mark.parametrize("way", ["link", "soft link", "virtual", "storage"])
def test_no_other_file_is_read(tmp_path, way):
    other, raw = str(write(tmp_path / "other.h5", {"images": IMAGES})), tmp_path / "raw"
    raw.write_bytes(IMAGES.tobytes())
    with h5py.File(tmp_path / "set.h5", "w") as file:
        if way == "link":
            file["images"] = h5py.ExternalLink(other, "images")
        elif way == "soft link":
            file["far"], file["images"] = h5py.ExternalLink(other, "/"), h5py.SoftLink("/far/images")
        elif way == "virtual":
            layout = h5py.VirtualLayout(IMAGES.shape, IMAGES.dtype)
            layout[:] = h5py.VirtualSource(other, "images", IMAGES.shape)
            file.create_virtual_dataset("images", layout)
        else:
            file.create_dataset("images", IMAGES.shape, IMAGES.dtype, external=[(str(raw), 0, IMAGES.nbytes)])
    with pytest.raises(ShardwrightError, match="other files, which are never opened"):
        opened(tmp_path / "set.h5")


@pytest.mark.parametrize("chunks", [None, (1, 8, 8)])
def test_rows_that_were_never_written_are_not_read_as_black(tmp_path, chunks):
    with h5py.File(tmp_path / "set.h5", "w") as file:
        file.create_dataset("images", (10**9, 8, 8), "u1", chunks=chunks)
    with pytest.raises(ShardwrightError, match="not written to its end"):
        opened(tmp_path / "set.h5")


def test_a_cut_off_file_is_called_that(tmp_path):
    path = write(tmp_path / "set.h5", {"images": IMAGES})
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ShardwrightError, match="cut off or damaged"):
        opened(path)


def test_it_gives_way_to_another_container(tmp_path):
    write(tmp_path / "copy.h5", {"images": IMAGES[:2]})
    np.savez(tmp_path / "set.npz", images=IMAGES, labels=LABELS)
    assert (len(contents(tmp_path)), len(contents(tmp_path, format="hdf5"))) == (6, 2)


def test_a_store_that_fails_in_the_middle_is_not_damage(tmp_path, monkeypatch):
    class Failing(io.BytesIO):
        def readinto(self, buffer):
            raise OSError("the connection broke (try again)")  # worded as HDF5's own complaints are

    path = write(tmp_path / "all.h5", {"images": IMAGES, "labels": LABELS})
    monkeypatch.setattr("shardwright.storage.open_read", lambda _: Failing(path.read_bytes()))
    with pytest.raises(OSError, match="the connection broke"):
        opened(path)
