import io
import struct
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from support import sources as make
from support.sources import refusal, scanned, splits, write

RGB, CIFAR, STL = make.noise(3), make.noise(3, 32, 32), make.noise(3, 96, 96)
GRAY, LABELS = RGB[..., 0], [2, 0, 1]
IDX = make.idx_pair("train", GRAY, LABELS)
IMAGES, NUMBERS = IDX
PNG = make.png(RGB[0])
HUGE = struct.pack(">2xBB3I", 8, 3, 2**32 - 1, 28, 28)


def test_big_containers_are_cut_into_chunks_and_streams_are_not(tmp_path):
    count = 20_000
    images, labels = make.noise(count, 1, 2, 1), [0] * count
    for name, files, sizes in [
        ("idx", make.idx_pair("train", images[..., 0], labels), [16384, 3616]),
        ("gz", make.idx_pair("train", images[..., 0], labels, make.gz, ".gz"), [16384, 3616]),
        ("deflated", {"a.npz": make.npz(zipfile.ZIP_DEFLATED, x=images, y=labels)}, [count]),
        ("npz", {"a.npz": make.npz(zipfile.ZIP_STORED, x=images, y=labels)}, [16384, 3616]),
        ("planar", make.planar("train", images, labels), [16384, 3616]),
        (
            "parquet",
            {"a.parquet": make.parquet({"image": list(map(bytes, images))}, row_group_size=6000)},
            [18000, 2000],
        ),
    ]:
        options = {"channel_axis": "last"} if "a.npz" in files else {}  # 1×2×1 does not show it
        source = make.opened(write(tmp_path / name, files), **options)
        chunks = make.chunks(source)
        assert [len(chunk) for chunk in chunks] == sizes
        across = make.read(source, pa.concat_tables(chunks).take(np.arange(0, count, 7)))
        assert b"".join(map(bytes, across.values())) == images[::7].tobytes()


def raw_records(count=1):
    return make.tfrecords([{"data": bytes(RGB[0]), "label": 1}] * count)


def image_table(label=0, names=("a",), image=None):
    return make.parquet({"image": [image or {"bytes": PNG, "path": None}], "label": [label]}, {"label": list(names)})


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({IMAGES: IDX[IMAGES]}, {}, f"{IMAGES} has no labels beside it"),
        ({NUMBERS: IDX[NUMBERS]}, {}, f"{NUMBERS} has no images beside it"),
        (IDX | {IMAGES: IDX[IMAGES][:-1]}, {}, f"{IMAGES} is cut off"),
        (IDX | {IMAGES: make.gz(IDX[IMAGES])[:-20]}, {}, f"{IMAGES} is cut off"),
        (IDX | {IMAGES: make.gz(HUGE)}, {}, "calls for 3,367,254,359,296 bytes"),
        (IDX | {IMAGES: "<html>"}, {}, "It is a web page"),
        (IDX | {IMAGES: "version https://git-lfs.github.com/spec/v1"}, {}, "git lfs pull"),
        ({IMAGES: IDX[NUMBERS], NUMBERS: IDX[IMAGES]}, {}, "swapped"),
        (make.idx_pair("train", GRAY, [0, 1]), {}, f"holds 3 images, and {NUMBERS} 2 labels"),
        (make.idx_pair("train", GRAY[:0], []), {}, "holds no images"),
        (IDX, {"label_column": "x"}, "--label-column has no meaning for the idx format"),
        ({"test_batch.bin": make.cifar_binary(CIFAR, LABELS)[:-1]}, {}, "test_batch.bin is cut off"),
        ({"test_batch.bin": make.cifar_binary(CIFAR, [0, 77, 0])}, {}, "has the label 77"),
        ({"test_batch": make.cifar_python(CIFAR, labels=[1])}, {}, "3 images, and there are 1 labels"),
        ({"train": make.cifar_python(CIFAR, fine_labels=LABELS)[:-99]}, {}, "train is cut off"),
        ({"train_32x32.mat": make.svhn(RGB, LABELS)[:-9]}, {}, "train_32x32.mat is cut off"),
        ({"train_32x32.mat": make.svhn(RGB, [1])}, {}, "3 images and 1 labels"),
        (make.stl10("train", STL), {}, "has no labels beside it"),
        (make.stl10("train", STL, [1]), {}, "3 images, and train_y.bin 1 labels"),
        (make.planar("train", RGB, LABELS) | {"train.bin": b"abc"}, {}, "train.bin is cut off"),
        ({"a.npy": make.npy(RGB)[:-1]}, {}, "a.npy is cut off"),
        ({"a.npz": make.npz(x=RGB, y=[1])}, {}, "3 images, and a.npz:y 1 labels"),
        ({"a.npz": make.npz(x=RGB, y=np.full((3, 2), 2))}, {}, "--multi-label"),
        ({"a.npz": make.npz(x=RGB, y=[0.5] * 3)}, {}, "has the label 0.5"),
        ({"a.npz": make.npz(a=RGB, b=RGB)}, {}, "--image-column"),
        ({"a.npz": make.npz(x_train=RGB, y_train=LABELS, y_test=LABELS)}, {}, "no images go with"),
        (dict.fromkeys(["a.npz", "b.npz"], make.npz(x_train=RGB, y_train=LABELS)), {}, "several datasets"),
        ({"cat/1.npy": make.npy(RGB[0])}, {}, "like one image"),
        ({"a.npy": make.npy(np.zeros((2, 5, 6, 7)))}, {}, "--channel-axis"),
        ({"a.npy": make.npy(np.zeros((2, 784)))}, {}, "--shape"),
        ({"a.npy": make.npy(RGB.astype(complex))}, {}, "real numbers"),
        ({"a.parquet": image_table()[:-9]}, {}, "a.parquet is cut off"),
        ({"a.parquet": image_table(label=1)}, {}, "has the label 1, outside 0 to 0"),
        ({"a.parquet": image_table(), "b.parquet": image_table(names="b")}, {}, "differs from a.parquet"),
        ({"a.parquet": image_table(image={"bytes": None, "path": "../1.png"})}, {}, "--allow-outside"),
        ({"a.parquet": make.parquet({"file": ["1.png"]})}, {}, "give it as --labels"),
        ({"a.tar": make.tarred({"1.cls": b"0", "1.a.png": PNG, "1.b.png": PNG})}, {}, "--image-column"),
        ({"a.tfrecord": raw_records()}, {}, "105 bytes in 'data' that are no image file"),
        ({"a.tfrecord": raw_records()}, {"shape": "5x7"}, "105 bytes, and the shape calls for 35"),
        ({"a.tfrecord": raw_records(2)[:-1]}, {"shape": "5x7x3"}, "a.tfrecord is cut off"),
        ({"a.tfrecord": b""}, {}, "holds no records"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_container_is_named(tmp_path, files, options, message):
    assert message in refusal(write(tmp_path, files), **options)


@pytest.mark.parametrize(
    ("folder", "counts"), [("webdataset", {None: 90}), ("tfx-cifar10", {"train": 128, "test": 128})]
)
def test_real_records(real_data, folder, counts):
    assert splits(real_data / folder) == counts
    for row in scanned(real_data / folder).values():
        assert row["numbered"] and 0 <= int(row["class_name"]) <= 9
        Image.open(io.BytesIO(row["content"])).load()
