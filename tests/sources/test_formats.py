"""Every format, built end to end from images whose rows, columns and channels all differ."""

import lzma
import zipfile

import numpy as np
import pytest

import shardwright
from shardwright.sources.base import Unread
from support import sources as make
from support.builds import build, index, records

LABELS = [2, 0, 1, 1]
RGB, GRAY = make.noise(4), make.noise(4, channels=1)
CIFAR, STL = make.noise(4, 32, 32), make.noise(4, 96, 96)
NAMES = ["zebra", "ant", "moth"]
LINES = "\n".join(NAMES).encode() + b"\n\n"
DIGITS = ["0", "1", "2"]
PNGS = [make.png(image) for image in RGB]
CLASS_FILES = {f"{label}/{i}.png": content for i, (label, content) in enumerate(zip(LABELS, PNGS, strict=True))}


def examples(image, label, payloads):
    return make.tfrecords({image: p, label: n, "key": "-"} for p, n in zip(payloads, LABELS, strict=True))


# name: files, the images that they hold, their classes, options
CASES = {
    "idx": (make.idx_pair("train", GRAY[..., 0], LABELS, make.gz, ".gz"), GRAY, DIGITS, {}),
    "emnist": (
        {
            **make.idx_pair("emnist-letters-train", GRAY[..., 0].transpose(0, 2, 1), np.add(LABELS, 1)),
            "emnist-letters-mapping.txt": "1 65 97\n2 66 98\n3 67 99\n",
        },
        GRAY,
        ["A", "B", "C"],
        {},
    ),
    "qmnist": (
        {
            "qmnist-train-images-idx3-ubyte.xz": lzma.compress(make.idx(GRAY[..., 0])),
            "qmnist-train-labels-idx2-int.gz": make.gz(make.idx(np.array([[n, *range(7)] for n in LABELS], np.int32))),
        },
        GRAY,
        DIGITS,
        {},
    ),
    "cifar-10 binary archive": (
        {
            "cifar-10-binary.tar.gz": make.tarred(
                {"c/data_batch_1.bin": make.cifar_binary(CIFAR, LABELS), "c/batches.meta.txt": LINES}, make.gz
            )
        },
        CIFAR,
        NAMES,
        {},
    ),
    "cifar-100 binary": (
        {"train.bin": make.cifar_binary(CIFAR, LABELS, [99] * 4), "coarse_label_names.txt": LINES},
        CIFAR,
        NAMES,
        {"label_column": "coarse"},
    ),
    "cifar-100 python": (
        {
            "train": make.cifar_python(CIFAR, fine_labels=LABELS, coarse_labels=[19] * 4),
            "meta": make.cifar_python(CIFAR[:1], fine_label_names=NAMES),
        },
        CIFAR,
        NAMES,
        {},
    ),
    "svhn": ({"train_32x32.mat": make.svhn(RGB, [2, 10, 1, 1])}, RGB, list("0123456789"), {}),
    "stl-10": ({**make.stl10("train", STL, [3, 1, 2, 2]), "class_names.txt": LINES}, STL, NAMES, {}),
    "planar": (make.planar("train", RGB, LABELS), RGB, DIGITS, {}),
    "npz": ({"d.npz": make.npz(x_train=RGB.transpose(0, 3, 1, 2), y_train=np.eye(3)[LABELS])}, RGB, DIGITS, {}),
    "npy": ({"X.npy": make.npy(np.asfortranarray(RGB)), "y.npy": make.npy(LABELS)}, RGB, DIGITS, {}),
    "parquet": (
        {"data/train-0.parquet": make.parquet({"img": make.image_column(RGB), "kind": LABELS}, {"kind": NAMES})},
        RGB,
        NAMES,
        {},
    ),
    "webdataset": ({"train-0.tar": make.tarred(make.webdataset(RGB, LABELS))}, RGB, DIGITS, {}),
    "raw tfrecord": ({"a.tfrecord": examples("data", "label", map(bytes, RGB))}, RGB, DIGITS, {"shape": "5x7x3"}),
    "tf-slim": (
        {
            "train-00000-of-00001": make.gz(examples("image/encoded", "image/class/label", PNGS)),
            "labels.txt": "2:moth\n0:zebra\n1:ant\n",
        },
        RGB,
        NAMES,
        {},
    ),
    "tfds": (
        {"1.0.0/d-train.tfrecord-00000-of-00001": examples("image", "label", PNGS), "1.0.0/label.labels.txt": LINES},
        RGB,
        NAMES,
        {},
    ),
    "zip": ({"a.zip": make.zipped(CLASS_FILES)}, RGB, DIGITS, {}),
    "stored zip": ({"a.zip": make.zipped(CLASS_FILES, zipfile.ZIP_STORED)}, RGB, DIGITS, {}),
    "tar.xz": ({"a.tar.xz": make.tarred(CLASS_FILES, lzma.compress)}, RGB, DIGITS, {}),
    "names": (
        {name.replace("/", "."): content for name, content in CLASS_FILES.items()},
        RGB,
        DIGITS,
        {"label_pattern": r"^(\d)\."},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_build_holds_the_images_and_labels(tmp_path, case):
    files, images, classes, options = CASES[case]
    build(make.write(tmp_path / "in", files), tmp_path / "out", encoding="raw", **options)
    dataset = shardwright.Dataset.open(tmp_path / "out")
    assert (dataset.classes, dataset.shape) == (classes, images.shape[1:])
    found = {record["data"]: record["label"] for record in records(tmp_path / "out")}
    assert found == dict(zip(map(bytes, images), LABELS, strict=True))


@pytest.mark.parametrize("case", CASES)
def test_any_selection_reads_as_in_the_whole(tmp_path, case):
    files, _, _, options = CASES[case]
    source = make.opened(make.write(tmp_path, files), **options)
    (chunk,) = make.chunks(source)
    whole = make.read(source, chunk)
    for selection in ([3], [0, 2], [1, 3], []):
        some = make.read(source, chunk.take(np.array(selection, int)))
        assert {key: bytes(content) for key, content in some.items()} == {key: bytes(whole[key]) for key in some}
        assert len(some) == len(selection)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("change", ["cut", "deleted"])
def test_what_changes_after_the_scan_is_deferred(tmp_path, case, change):
    files, _, _, options = CASES[case]
    source = make.opened(make.write(tmp_path, files), **options)
    (chunk,) = make.chunks(source)
    for name, content in files.items():
        make.write(tmp_path, {name: content[:-9]}) if change == "cut" else (tmp_path / name).unlink()
    assert [isinstance(item, Unread) and item.fate for item in make.read(source, chunk).values()] == ["deferred"] * 4


@pytest.mark.parametrize("case", CASES)
def test_a_failing_disk_is_not_bad_input(tmp_path, case, monkeypatch):
    files, _, _, options = CASES[case]
    source = make.opened(make.write(tmp_path, files), **options)
    (chunk,) = make.chunks(source)

    def fail(*_):
        raise OSError("the disk is gone")

    monkeypatch.setattr("shardwright.storage.open_read", fail)
    monkeypatch.setattr("shardwright.storage.read_many", fail)
    with pytest.raises(OSError, match="the disk is gone"):
        make.read(source, chunk)


@pytest.mark.parametrize("dtype", ["int8", ">u2", "int64", "float16", "float64"])
def test_arrays_in_memory_are_kept_exactly(tmp_path, dtype):
    images = (RGB / 3).astype(dtype)
    build({"train": (images, np.take(NAMES, LABELS)), "test_hard": images[:1] + 1}, tmp_path / "out")
    dataset = shardwright.Dataset.open(tmp_path / "out")
    assert dataset.counts == {"train": 4, "test_hard": 1}
    assert (dataset.dtype, dataset.classes) == (np.dtype(dtype).name, sorted(NAMES))
    for record in records(tmp_path / "out"):
        row = int(record["key"].removeprefix("arrays.npz:train/images:"))
        assert np.array_equal(np.frombuffer(record["data"], dataset.dtype), images[row].ravel())
        assert dataset.classes[record["label"]] == NAMES[LABELS[row]]


def test_a_dataset_of_ours_is_a_source_without_flags(tmp_path):
    build({"train": (RGB.astype("float32"), np.take(NAMES, LABELS))}, tmp_path / "old", balance="oversample")
    build(tmp_path / "old", tmp_path / "new", seed=1)
    assert shardwright.Dataset.open(tmp_path / "new").classes == sorted(NAMES)
    old, new = ([(r["data"], r["label"]) for r in records(tmp_path / name)] for name in ("old", "new"))
    assert (len(old), sorted(new)) == (6, sorted(set(old)))


def test_a_table_carries_typed_features_into_the_records(tmp_path):
    make.write(tmp_path / "in", ["train/007.png", "train/8.png", "train/9.png", "test/1.png"])
    make.write(tmp_path, {"l.csv": "id,breed,age,kg,note\n007,NA,3,1.5,é\n8,None,-4,,\n"})
    build(tmp_path / "in", tmp_path / "out", labels=tmp_path / "l.csv", keep_columns="kg,age,note")
    found = {r["key"]: r for split in ("train", "test") for r in records(tmp_path / "out", split)}
    kept = {key: (r["label"], r["age"], str(r["kg"]), r["note"].decode()) for key, r in found.items()}
    assert kept == {
        "train/007.png": (0, 3, "1.5", "é"),
        "train/8.png": (1, -4, "nan", ""),
        "test/1.png": (-1, -1, "nan", ""),
    }
    assert index(tmp_path / "out")["train/9.png"]["reason"] == "no row in the label table"


def test_an_error_that_only_a_worker_finds_is_bad_input_too(tmp_path):
    make.write(tmp_path, {"a.tfrecord": examples("image", "label", PNGS)[:-5]})
    with pytest.raises(shardwright.ShardwrightError, match=r"a\.tfrecord is cut off"):
        build(tmp_path / "a.tfrecord", tmp_path / "out")
    assert not (tmp_path / "out" / "releases").exists()
