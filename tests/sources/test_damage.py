"""Damaged input gives our own error or a reading, never another exception."""

import bz2
import json
import lzma
import os
import pickle
import random
import zipfile

import numpy as np
import pytest

from shardwright.errors import ShardwrightError
from shardwright.format import tfrecord
from support import sources as make
from support.damage import damaged

ROUNDS = int(os.environ.get("SHARDWRIGHT_DAMAGE_ROUNDS", 120))
RGB, LABELS = make.noise(3, 2, 5), [2, 0, 1]
CIFAR = make.noise(1, 32, 32)
FILES = {"a/1.png": make.png(RGB[0]), "b/2": make.png(RGB[1]), "b/" + "long" * 30 + "é.png": b"x"}
RECORDS = make.tfrecords({"image": make.png(image), "label": 1} for image in RGB)
TABLE = {"file": ["1", "2"], "label": ["a", "b"], "split": ["train", "test"], "x": [1.5, None]}

SAMPLES = {
    "idx": make.idx_pair("train", RGB[..., 0], LABELS),
    "idx.gz": make.idx_pair("emnist-a-train", RGB[..., 0], LABELS, make.gz, ".gz")
    | {"emnist-a-mapping.txt": b"0 48\n1 49\n2 50\n"},
    "cifar": {"test_batch.bin": make.cifar_binary(CIFAR, [1]), "batches.meta.txt": b"a\nb\n"},
    "pickle": {"test_batch": make.cifar_python(CIFAR, 4, labels=[1])},
    "cifar-100": {"train.bin": make.cifar_binary(CIFAR, [1], [1]), "fine_label_names.txt": b"a\nb\n"},
    "old pickle": {
        "train": make.cifar_python(CIFAR, 2, fine_labels=np.array([1])),
        "meta": pickle.dumps({"fine_label_names": ["a", "b"]}, 2),
    },
    "qmnist": {
        "qmnist-test-images-idx3-ubyte.xz": lzma.compress(make.idx(RGB[..., 0])),
        "qmnist-test-labels-idx2-int": make.idx(np.ones((3, 8), np.int32)),
    },
    "svhn": {"train_32x32.mat": make.svhn(RGB, LABELS, compress=False)},
    "packed svhn": {"train_32x32.mat": make.svhn(RGB, LABELS)},
    "stl10": make.stl10("train", make.noise(1, 96, 96), [1]) | {"class_names.txt": b"a\nb\n"},
    "planar": make.planar("train", RGB, LABELS),
    "npy": {"x.npy": make.npy(RGB), "y.npy": make.npy(["a", "b", "c"])},
    "npz": {"a.npz": make.npz(x=RGB, y=LABELS)},
    "stored npz": {"a.npz": make.npz(zipfile.ZIP_STORED, x=RGB, y=LABELS)},
    "parquet": {"a.parquet": make.parquet({"image": make.image_column(RGB), "label": LABELS}, {"label": list("abc")})},
    "zip": {"a.zip": make.zipped(FILES)},
    "tar": {"a.tar": make.tarred(FILES)[:5120]},
    "tar.bz2": {"a.tar.bz2": make.tarred(FILES, bz2.compress)},
    "webdataset": {"a.tar": make.tarred(make.webdataset(RGB[:1], [1]))[:3072]},
    "tfrecord": {"a.tfrecord": RECORDS, "labels.txt": b"0:a\n1:b\n"},
    "tfrecord.gz": {"a.tfrecord.gz": make.gz(RECORDS)},
    "csv": {"labels": b'A title\nfile,label,split,x\n1,"a",train,1.5\n2,b,test,\n'},
    "tsv": {"labels": b"file\tlabel\tx\n1.png\t2.0\t1.234,5\n2.png\t1e+01\t-3\n"},
    "json list": {"labels": json.dumps([{"file": 1, "label": 2.0, "x": True}], indent=1).encode()},
    "json lines": {"labels": b'{"file": 1, "label": "a", "x": 1e3}\n{"file": "2", "label": "\\u00e9", "x": null}\n'},
    "parquet table": {"labels": make.parquet(TABLE)},
}


def framed(example):
    return b"".join(tfrecord.frame(example))


def with_checksum(tar):
    header = tar[:148] + b" " * 8 + tar[156:512]
    return tar[:148] + b"%06o\0 " % sum(header) + tar[156:]


def in_a_sample(fields):
    return make.tarred({"1.json": fields, "1.png": FILES["a/1.png"]})


def example(**features):
    return tfrecord._field(1, tfrecord.encode_features(features))


# A checksum stops most damage before a parser sees it, so here it is done first: file, content, wrapper, options.
WRAPPED = {
    "example": ("a.tfrecord", example(image=FILES["a/1.png"][:16], label=1, x=0.5), framed, {"keep_columns": "x"}),
    "raw example": ("a.tfrecord", example(data=bytes(RGB[0]), label=1, key="-"), framed, {"shape": "2x5x3"}),
    "tar header": ("a.tar", SAMPLES["tar"]["a.tar"], with_checksum, {}),
    "webdataset header": ("a.tar", SAMPLES["webdataset"]["a.tar"], with_checksum, {}),
    "webdataset json": ("a.tar", b'{"kind": 12}', in_a_sample, {"format": "webdataset", "label_column": "kind"}),
    "npy in a zip": ("a.npz", make.npy(RGB), lambda content: make.zipped({"x.npy": content}), {}),
}


def is_refused(path, options):
    try:
        make.scanned(path, **options)
    except ShardwrightError:
        return True
    return False


@pytest.mark.parametrize("kind", SAMPLES)
def test_damage_gives_only_our_own_errors(tmp_path, kind):
    files, options = SAMPLES[kind], {}
    if "labels" in files:
        make.write(tmp_path, ["1.png", "2.png"])
        options = {"labels": tmp_path / "labels", "keep_columns": "x"}
    assert make.placed(make.write(tmp_path, files), **options)
    refused = 0
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        name = chance.choice(sorted(files))
        refused += is_refused(make.write(tmp_path, {**files, name: damaged(files[name], chance)}), options)
    assert refused


@pytest.mark.parametrize("kind", WRAPPED)
def test_damage_under_a_sound_checksum(tmp_path, kind):
    name, content, wrap, options = WRAPPED[kind]
    assert make.placed(make.write(tmp_path, {name: wrap(content)}), **options)
    copies = (wrap(damaged(content, random.Random(seed))) for seed in range(ROUNDS))
    assert sum(is_refused(make.write(tmp_path, {name: copy}), options) for copy in copies)
