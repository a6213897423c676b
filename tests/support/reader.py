"""Datasets written straight in the stored format, which is faster than a build, and ways to read them back."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

import shardwright
from shardwright import storage
from shardwright.format import releases, rows, tfrecord
from shardwright.format.manifest import MANIFEST, Manifest, Shard, Split


def numbered(count, shape=(2, 2, 1)):
    """Noise, different for each image."""
    return np.random.default_rng(count).integers(0, 256, (count, *shape), np.uint8)


def record(payload, label, key, features=None):
    tail = tfrecord.example_tail(int(label), key.encode(), tfrecord.encode_features(features or {}))
    return b"".join(tfrecord.frame(tfrecord.example_head(len(payload), len(tail)) + payload + tail))


def publish(root, images, *, shards=3, labels=None, keys=None, extras=None, **manifest):
    """The next version of `root`, with a train split of arrays or encoded files. Record i has the key str(i)."""
    root, count, version = str(root), len(images), releases.new_run_id()
    labels = np.arange(count) % 3 if labels is None else np.asarray(labels)
    keys = keys or [str(i) for i in range(count)]
    folder, written, index = releases.version_folder(root, version), [], []

    def write(name, data):
        storage.write(storage.join(folder, name), data, durable=False)

    for n, members in enumerate(np.array_split(np.arange(count), min(shards, count))):
        framed = [record(bytes(images[i]), labels[i], keys[i], extras and extras[i]) for i in members]
        offsets = np.cumsum([0, *map(len, framed)], dtype="<u8")
        names = {"file": f"train/{n:05d}.tfrecord", "offsets": f"offsets/train-{n:05d}"}
        write(names["file"], b"".join(framed))
        write(names["offsets"], offsets.tobytes())
        written.append(Shard(**names, count=len(members), bytes=int(offsets[-1]), checksum=""))
        index += [
            (labels[i], names["file"], at) for i, at in zip(members, offsets, strict=False) if "//" not in keys[i]
        ]
    label, shard, offset = zip(*index, strict=True)
    table = rows.make(rows.INDEX, label=np.int32(label), shard=shard, offset=np.int64(offset), split="train", copies=1)
    table = rows.put(table, labels=[[one] if one >= 0 else None for one in label])
    rows.write_parquet(storage.join(folder, "index/0.parquet"), table, durable=False)
    class_counts = np.bincount(labels[labels >= 0]).tolist()
    fields = {
        **dict.fromkeys(["preparation", "fingerprint", "inputs_digest"], ""),
        "recipe": {},
        "libraries": {},
        "fates": {},
        "mean": None,
        "std": None,
        "index": ["index/0.parquet"],
        "classes": [str(i) for i in range(len(class_counts))],
        "splits": {"train": Split(count=count, class_counts=class_counts, shards=written)},
    }
    if isinstance(images, np.ndarray):
        fields |= {"shape": images.shape[1:], "dtype": images.dtype.name, "encoding": "raw"}
    write(MANIFEST, Manifest(id=version, created=releases.now(), **fields | manifest).model_dump_json().encode())
    number = len(releases.numbers(root)) + 1
    releases.append(root, releases.Release(number=number, id=version, created=releases.now()))
    return shardwright.Dataset.open(root, number)


def batches(dataset, **options):
    return list(shardwright.load(dataset, **options).as_numpy_iterator())


def images(dataset, **options):
    return np.concatenate([batch[0] for batch in batches(dataset, **options)])


def cluster(dataset, workers, local, load=None, **options):
    """For each step, the batch of each replica as a dict, on `workers` hosts with `local` replicas each."""
    import tensorflow as tf

    streams = []
    for worker in range(workers):
        context = tf.distribute.InputContext(workers, worker, workers * local)
        loaded = (load or shardwright.load)(dataset, context=context, as_dict=True, **options)
        stream = list(loaded.as_numpy_iterator())
        assert len(stream) == loaded.cardinality()
        streams += [stream[replica::local] for replica in range(local)]
    return list(zip(*streams, strict=True))


def joined(step, name="key"):
    """A feature of a step's global batch, without the filling."""
    return np.concatenate([batch[name][batch["weight"] > 0] if "weight" in batch else batch[name] for batch in step])


def numbers(steps):
    """Each global batch's records."""
    return [[int(key) for key in joined(step)] for step in steps]


def bytes_read():
    """By this process so far, on Linux."""
    return int(Path("/proc/self/io").read_text().split()[1])


def windows(crops, sources):
    """(top, left, mirrored) of the one place in its source that each crop equals."""
    found = []
    for crop, source in zip(crops, sources, strict=True):
        views = np.lib.stride_tricks.sliding_window_view(source, crop.shape)[:, :, 0]
        matches = np.stack([(views == each).all((2, 3, 4)) for each in (crop, crop[:, ::-1])], -1)
        (place,) = np.argwhere(matches)
        found.append(tuple(place.tolist()))
    return found


def encoded(pixels, format="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(pixels.squeeze()).save(file, format, **options)
    return file.getvalue()
