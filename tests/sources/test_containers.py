import io
import os
import pickle
import struct
import zipfile
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from shardwright.errors import ShardwrightError
from shardwright.format.tfrecord import encode_features
from shardwright.sources.arrays import spill
from support import sources as make
from support.sources import left_out, placed, refusal, scanned, warnings, write

RGB, CIFAR, STL = make.pictures(3), make.pictures(3, 32, 32), make.pictures(3, 96, 96)
GRAY, LABELS = RGB[..., 0], [2, 0, 1]
IDX = make.idx_pair("train", GRAY, LABELS)
IMAGES, NUMBERS = IDX
PNG = make.png(RGB[0])
HUGE = struct.pack(">2xBB3I", 8, 3, 2**32 - 1, 28, 28)


def contents(path, **options):
    return np.array([row["content"] for row in scanned(path, **options).values()])


def splits(path, **options):
    return Counter(split for split, _ in placed(path, **options).values())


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


@pytest.mark.parametrize("compress", [True, False])
def test_svhn_with_labels_as_doubles_and_an_extra_split(tmp_path, compress):
    write(tmp_path, {"extra_32x32.mat": make.svhn(RGB, [10, 9, 1], compress, float)})
    assert list(placed(tmp_path).values()) == [("extra", "0"), ("extra", "9"), ("extra", "1")]
    assert np.array_equal(contents(tmp_path), RGB)


def test_stl_10_has_an_unlabelled_split(tmp_path):
    files = make.stl10("b/test", STL[:1], [10]) | make.stl10("b/unlabeled", STL[1:2])
    write(tmp_path, {"stl10_binary.tar.gz": make.tarred(files, make.gz)})
    assert list(placed(tmp_path / "stl10_binary.tar.gz").values()) == [("test", "9"), ("unlabeled", None)]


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


def test_identifiers_as_labels_become_names(tmp_path):
    rows = scanned(spill((RGB, [20240001, -1, 7]), str(tmp_path))).values()
    assert [(row["class_name"], row["numbered"]) for row in rows] == [("20240001", False), (None, False), ("7", False)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((RGB, [1]), "3 pictures and 1 labels"),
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


def test_parquet_columns(tmp_path):
    pictures = [
        {"bytes": PNG, "path": "../any.png"},
        {"bytes": None, "path": "1.png"},
        {"bytes": None, "path": "2.png"},
        None,
    ]
    columns = {"image": pictures, "fine": [1, -1, None, 0], "coarse": [0] * 4, "who": list("aabb"), "w": [0.5] * 4}
    write(tmp_path, {"test-0.parquet": make.parquet(columns, {"fine": ["z", "a"], "coarse": ["c"]}), "1.png": b"one"})
    source = tmp_path / "test-0.parquet"
    assert "Choose one with --label-column" in refusal(source)
    options = {"label_column": "fine", "group_column": "who", "keep_columns": "w,coarse"}
    assert make.opened(source, **options).classes == ["z", "a"]
    rows = list(scanned(source, **options).values())
    assert [(r["class_name"], r["group"], getattr(r["content"], "fate", r["content"])) for r in rows] == [
        ("1", "a", PNG),
        (None, "a", b"one"),
        (None, "b", "rejected"),
        ("0", "b", "rejected"),
    ]
    assert (rows[0]["given_split"], rows[0]["features"]) == ("test", encode_features({"coarse": 0, "w": 0.5}))


def test_webdataset_samples(tmp_path):
    members = {
        "v1.0/a.cls": b"3\n",
        "b.jpg": b"no label",
        "c.cls": b"1",
        "d.cls": b"cat",
        "d.jpg": b"d",
        "v1.0/a.left.jpg": b"a",
        "v1.0/a.json": b'{"kind": "owl"}',
    }
    source = write(tmp_path, {"w.tar": make.tarred(members)}) / "w.tar"
    assert placed(source) == {"w.tar:v1.0/a.left.jpg": (None, "3")}
    assert [reason.partition(":")[0] for _, reason in left_out(source).values()] == [
        "no label",
        "no picture in the sample",
        "no label",
    ]
    assert placed(source, label_column="kind") == {"w.tar:v1.0/a.left.jpg": (None, "owl")}


def test_old_records_group_by_their_key_and_keep_their_type(tmp_path):
    images = (RGB / 7).astype("float32")
    examples = [{"data": bytes(image), "label": 0, "key": "Ann"} for image in images]
    write(tmp_path, {"old": make.tfrecords([*examples, {"data": b"short", "label": 0, "key": "-"}])})
    *rows, short = scanned(tmp_path / "old", shape="5x7x3", dtype="float32", group_column="key").values()
    assert np.array_equal([row["content"] for row in rows], images)
    assert [(row["key"], row["group"]) for row in rows] == [("old:0", "Ann"), ("old:1", "Ann"), ("old:2", "Ann")]
    assert short["reason"].startswith("the wrong size: 5 bytes")


def test_an_unusual_split_does_not_join_train(tmp_path):
    shard = make.tfrecords([{"image": PNG, "label": 0}])
    write(tmp_path, {f"{name}-00000-of-00001.tfrecord": shard for name in ("d-train", "d-holdout")})
    assert splits(tmp_path) == {"train": 1, "holdout": 1}


def test_big_containers_are_cut_into_chunks_and_streams_are_not(tmp_path):
    count = 20_000
    images, labels = make.pictures(count, 1, 2, 1), [0] * count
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
        source = make.opened(write(tmp_path / name, files))
        chunks = make.chunks(source)
        assert [len(chunk) for chunk in chunks] == sizes
        across = make.read(source, pa.concat_tables(chunks).take(np.arange(0, count, 7)))
        assert b"".join(map(bytes, across.values())) == images[::7].tobytes()


def test_an_ambiguous_folder_needs_format(tmp_path):
    write(tmp_path, IDX | {"a.npz": make.npz(x=RGB[:1], y=[0])})
    assert "--format idx (train-images" in refusal(tmp_path)
    assert list(placed(tmp_path, format="numpy")) == ["a.npz:x:0"]


def raw_records(count=1):
    return make.tfrecords([{"data": bytes(RGB[0]), "label": 1}] * count)


def picture_table(label=0, names=("a",), image=None):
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
        (make.idx_pair("train", GRAY, [0, 1]), {}, f"holds 3 pictures, and {NUMBERS} 2 labels"),
        (make.idx_pair("train", GRAY[:0], []), {}, "holds no pictures"),
        (IDX, {"label_column": "x"}, "--label-column has no meaning for the idx format"),
        ({"test_batch.bin": make.cifar_binary(CIFAR, LABELS)[:-1]}, {}, "test_batch.bin is cut off"),
        ({"test_batch.bin": make.cifar_binary(CIFAR, [0, 77, 0])}, {}, "has the label 77"),
        ({"test_batch": make.cifar_python(CIFAR, labels=[1])}, {}, "3 pictures, and there are 1 labels"),
        ({"train": make.cifar_python(CIFAR, fine_labels=LABELS)[:-99]}, {}, "train is cut off"),
        ({"train_32x32.mat": make.svhn(RGB, LABELS)[:-9]}, {}, "train_32x32.mat is cut off"),
        ({"train_32x32.mat": make.svhn(RGB, [1])}, {}, "3 pictures and 1 labels"),
        (make.stl10("train", STL), {}, "has no labels beside it"),
        (make.stl10("train", STL, [1]), {}, "3 pictures, and train_y.bin 1 labels"),
        (make.planar("train", RGB, LABELS) | {"train.bin": b"abc"}, {}, "train.bin is cut off"),
        ({"a.npy": make.npy(RGB)[:-1]}, {}, "a.npy is cut off"),
        ({"a.npz": make.npz(x=RGB, y=[1])}, {}, "3 pictures, and a.npz:y 1 labels"),
        ({"a.npz": make.npz(x=RGB, y=np.ones((3, 2)))}, {}, "multi-label"),
        ({"a.npz": make.npz(x=RGB, y=[0.5] * 3)}, {}, "has the label 0.5"),
        ({"a.npz": make.npz(a=RGB, b=RGB)}, {}, "--image-column"),
        ({"a.npz": make.npz(x_train=RGB, y_train=LABELS, y_test=LABELS)}, {}, "no pictures go with"),
        (dict.fromkeys(["a.npz", "b.npz"], make.npz(x_train=RGB, y_train=LABELS)), {}, "several datasets"),
        ({"cat/1.npy": make.npy(RGB[0])}, {}, "like one picture"),
        ({"a.npy": make.npy(np.zeros((2, 5, 6, 7)))}, {}, "--channel-axis"),
        ({"a.npy": make.npy(np.zeros((2, 784)))}, {}, "--shape"),
        ({"a.npy": make.npy(RGB.astype(complex))}, {}, "real numbers"),
        ({"a.parquet": picture_table()[:-9]}, {}, "a.parquet is cut off"),
        ({"a.parquet": picture_table(label=1)}, {}, "has the label 1, outside 0 to 0"),
        ({"a.parquet": picture_table(), "b.parquet": picture_table(names="b")}, {}, "differs from a.parquet"),
        ({"a.parquet": picture_table(image={"bytes": None, "path": "../1.png"})}, {}, "--allow-outside"),
        ({"a.parquet": make.parquet({"file": ["1.png"]})}, {}, "give it as --labels"),
        ({"a.tar": make.tarred({"1.cls": b"0", "1.a.png": PNG, "1.b.png": PNG})}, {}, "--image-column"),
        ({"a.tfrecord": raw_records()}, {}, "105 bytes in 'data' that are no picture file"),
        ({"a.tfrecord": raw_records()}, {"shape": "5x7"}, "105 bytes, and the shape calls for 35"),
        ({"a.tfrecord": raw_records(2)[:-1]}, {"shape": "5x7x3"}, "a.tfrecord is cut off"),
        ({"a.tfrecord": b""}, {}, "holds no records"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_container_is_named(tmp_path, files, options, message):
    assert message in refusal(write(tmp_path, files), **options)


def test_breastmnist(real_data):
    path = real_data / "medmnist/breastmnist.npz"
    assert splits(path) == {"train": 546, "validation": 78, "test": 156}
    found, stored = scanned(path), np.load(path)
    for split in ("train", "val", "test"):
        images, labels = stored[f"{split}_images"], stored[f"{split}_labels"]
        rows = [found[f"breastmnist.npz:{split}_images:{i}"] for i in range(len(images))]
        assert np.array_equal([row["content"][..., 0] for row in rows], images)
        assert [[int(row["class_name"])] for row in rows] == labels.tolist()


@pytest.mark.parametrize(
    ("folder", "counts"), [("webdataset", {None: 90}), ("tfx-cifar10", {"train": 128, "test": 128})]
)
def test_real_records(real_data, folder, counts):
    assert splits(real_data / folder) == counts
    for row in scanned(real_data / folder).values():
        assert row["numbered"] and 0 <= int(row["class_name"]) <= 9
        Image.open(io.BytesIO(row["content"])).load()


def test_tfx_cifar_10_has_its_class_names(real_data):
    assert make.opened(real_data / "tfx-cifar10").classes[:2] == ["airplane", "automobile"]


def test_a_pickle_cannot_claim_memory_by_a_memo_index(tmp_path):
    assert "memo index" in refusal(write(tmp_path, {"test_batch": b"\x80\x02}r\xff\xff\xff\x7f."}))
