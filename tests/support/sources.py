"""Sources written by their formats' own descriptions, and a scan of one without a pipeline."""

import dataclasses
import gzip
import io
import json
import pickle
import struct
import tarfile
import zipfile
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
from PIL import Image

from shardwright.errors import ShardwrightError
from shardwright.format import tfrecord
from shardwright.options.recipe import Recipe
from shardwright.sources import reading
from shardwright.sources.opening import Request
from shardwright.sources.questions import Undecided
from shardwright.stages.scan.exclusions import exclusion_rule
from support import builds


def requested(path, stored=None, **options):
    """`stored` is the `reading` of the source as it was opened before."""
    recipe = Recipe.parse(options)
    request = Request.of(str(path), recipe, exclusion_rule(recipe, "run"))
    kept = reading.absolute(reading.relative(dict(stored), str(path)), str(path)) if stored else {}
    return dataclasses.replace(request, stored=kept)


def opened(path, **options):
    """The source as a worker gets it."""
    return pickle.loads(pickle.dumps(requested(path, **options).open()))


def asked(path, **options):
    """The source's questions, each as its text and a list of its choices' options."""
    with pytest.raises(Undecided) as caught:
        opened(path, **options)
    return [(text, [dict(choice.options) for choice in choices]) for text, choices in caught.value.asked]


def choices(path, **options):
    """The options of each choice of the source's only question."""
    ((_, found),) = asked(path, **options)
    return found


def outcomes(path, **options):
    """For each choice of the source's only question, the split and class that it gives each input."""
    return [placed(path, **options | choice) for choice in choices(path, **options)]


def chunks(source):
    return [table for part in source.parts() for table in source.scan(pickle.loads(pickle.dumps(part)))]


def read(source, references):
    """The contents, by key, of those references that have no fate."""
    wanted = references.filter(references["fate"].is_null())
    wanted = wanted.sort_by([(name, "ascending") for name in ("file", "at", "key")])
    return dict(zip(wanted["key"].to_pylist(), source.read(wanted), strict=True))


def scanned(path, **options):
    """Each reference by key, with its content."""
    source, found = opened(path, **options), {}
    for chunk in chunks(source):
        contents = read(source, chunk)
        for row in chunk.to_pylist():
            assert row["key"] not in found
            found[row["key"]] = {**row, "content": contents.get(row["key"])}
    return found


def annotated(path, **options):
    """The annotation of each input in play, by key."""
    source = opened(path, **options)
    playing = [row for chunk in chunks(source) for row in chunk.to_pylist() if not row["fate"]]
    found = source.annotations([row["annotation"] for row in playing])
    return dict(zip((row["key"] for row in playing), found, strict=True))


def placed(path, **options):
    """The split and class of each input in play."""
    return {key: (r["given_split"], r["class_name"]) for key, r in scanned(path, **options).items() if not r["fate"]}


def contents(path, **options):
    return np.array([row["content"] for row in scanned(path, **options).values()])


def splits(path, **options):
    return Counter(split for split, _ in placed(path, **options).values())


def left_out(path, **options):
    return {key: (row["fate"], row["reason"]) for key, row in scanned(path, **options).items() if row["fate"]}


def refusal(path, **options):
    with pytest.raises(ShardwrightError) as caught:
        scanned(path, **options)
    return str(caught.value)


def warnings(path, **options):
    return " ".join(opened(path, **options).remarks.warnings)


def noise(count, height=5, width=7, channels=3, seed=0):
    """Noise, so that any transposition or swap of channels shows."""
    return np.random.default_rng(seed).integers(0, 256, (count, height, width, channels), np.uint8)


def png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(builds.noise(pixels) if isinstance(pixels, str) else pixels).save(buffer, "PNG")
    return buffer.getvalue()


def write(root, files):
    """From {path: bytes or text}, or from paths, each of which becomes a PNG of its own."""
    for path, content in files.items() if isinstance(files, dict) else ((path, png(path)) for path in files):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def tarred(files, compress=lambda content: content):
    """From a dictionary or pairs. A content of (type, target) makes a link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items() if isinstance(files, dict) else files:
            info = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (info.type, info.linkname), content = content, b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return compress(buffer.getvalue())


def gz(content):
    return gzip.compress(content, mtime=0)


def idx(array):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[array.dtype.str[1:]]
    header = struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def idx_pair(stem, images, labels, compress=lambda content: content, ending=""):
    return {
        f"{stem}-images-idx3-ubyte{ending}": compress(idx(images)),
        f"{stem}-labels-idx1-ubyte{ending}": compress(idx(np.array(labels, np.uint8))),
    }


def planes(images):
    return images.transpose(0, 3, 1, 2).reshape(len(images), -1)


def cifar_binary(images, *labels):
    return np.column_stack([*labels, planes(images)]).astype(np.uint8).tobytes()


def cifar_python(images, protocol=2, **labels):
    return pickle.dumps({"data": planes(images), **labels}, protocol)


def svhn(images, labels, compress=True, label_type=np.uint8):
    buffer = io.BytesIO()
    variables = {"X": images.transpose(1, 2, 3, 0), "y": np.array(labels, label_type)[:, None]}
    scipy.io.savemat(buffer, variables, do_compression=compress)
    return b"MATLAB 5.0 MAT-file".ljust(116) + buffer.getvalue()[116:]  # without the time of writing


def stl10(split, images, labels=None):
    files = {f"{split}_X.bin": images.transpose(0, 3, 2, 1).tobytes()}
    return files if labels is None else {**files, f"{split}_y.bin": bytes(labels)}


def planar(split, images, labels):
    count, height, width, channels = images.shape
    meta = np.array([max(labels) + 1, count, width, height, channels, *labels], "<u4")
    return {f"{split}_meta.bin": meta.tobytes(), f"{split}.bin": images.transpose(3, 2, 1, 0).tobytes()}


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def npz(method=zipfile.ZIP_DEFLATED, **arrays):
    return zipped({f"{name}.npy": npy(array) for name, array in arrays.items()}, method)


def parquet(columns, names=None, **options):
    """`names` are the class names by column, as Hugging Face records them."""
    features = {column: {"names": found, "_type": "ClassLabel"} for column, found in (names or {}).items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if names else None
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns, metadata=metadata), buffer, **options)
    return buffer.getvalue()


def image_column(images):
    return [{"bytes": png(image), "path": None} for image in images]


def webdataset(images, labels):
    return {
        f"s{i:03d}.{ending}": content
        for i, (image, label) in enumerate(zip(images, labels, strict=True))
        for ending, content in (("cls", str(label).encode()), ("png", png(image)))
    }


def tfrecords(examples):
    contents = (tfrecord._field(1, tfrecord.encode_features(example)) for example in examples)
    return b"".join(piece for content in contents for piece in tfrecord.frame(content))
