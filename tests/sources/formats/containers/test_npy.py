import numpy as np
import pytest

from support import sources as make
from support.sources import contents, placed, scanned, splits, write

RGB, CIFAR, STL = make.noise(3), make.noise(3, 32, 32), make.noise(3, 96, 96)
GRAY, LABELS = RGB[..., 0], [2, 0, 1]


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"a.npz": make.npz(arr_0=RGB, arr_1=LABELS)}, {}),
        ({"a.npz": make.npz(images=RGB, masks=RGB + 1, labels=np.array(LABELS)[:, None])}, {}),
        (
            {"a.npz": make.npz(faces=RGB, masks=RGB + 1, who=LABELS, age=[7] * 3)},
            {"image_column": "faces", "label_column": "who"},
        ),
        ({"k-imgs.npz": make.npz(arr_0=RGB), "k-labels.npz": make.npz(arr_0=np.array(LABELS, float))}, {}),
        ({"a.npz": make.npz(x=np.asfortranarray(RGB.transpose(0, 3, 1, 2)), y=LABELS)}, {}),
        ({"a.npz": make.npz(x=RGB.reshape(3, -1), y=np.array(LABELS, "S"))}, {"shape": "5x7x3"}),
        (
            {"a.npz": make.npz(x=np.asfortranarray(make.planes(RGB)), y=LABELS)},
            {"shape": "5x7x3", "channel_axis": "first"},
        ),
        ({"trainX.npy": make.npy(RGB), "trainY.npy": make.npy(np.array(LABELS, ">U2"))}, {}),
    ],
)
def test_numpy_as_people_save_it(tmp_path, files, options):
    assert np.array_equal(contents(write(tmp_path, files), **options), RGB)
    assert [label for _, label in placed(tmp_path, **options).values()] == ["2", "0", "1"]


def test_numpy_pairs_by_name_and_not_by_length(tmp_path):
    arrays = {"x_train": RGB, "y_test": [5] * 3, "x_test": RGB, "y_train": [4] * 3}
    write(tmp_path, {f"{name}.npy": make.npy(array) for name, array in arrays.items()})
    assert set(placed(tmp_path).values()) == {("train", "4"), ("test", "5")}
    assert set(placed(tmp_path / "x_test.npy").values()) == {("test", "5")}


def test_breastmnist(real_data):
    path = real_data / "medmnist/breastmnist.npz"
    assert splits(path) == {"train": 546, "validation": 78, "test": 156}
    found, stored = scanned(path), np.load(path)
    for split in ("train", "val", "test"):
        images, labels = stored[f"{split}_images"], stored[f"{split}_labels"]
        rows = [found[f"breastmnist.npz:{split}_images:{i}"] for i in range(len(images))]
        assert np.array_equal([row["content"][..., 0] for row in rows], images)
        assert [[int(row["class_name"])] for row in rows] == labels.tolist()
