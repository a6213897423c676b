"""Files that hold many images: Parquet, WebDataset, NumPy and TFRecord."""

import io
import json
import struct
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from support.truth.facts import grouped, join, png


def _shards(draft):
    """Each shard's split as it is spelt, its number, the number of shards in that split, and its samples."""
    for split, samples in grouped(draft.samples, lambda sample: sample.split).items():
        shards = grouped(samples, lambda sample: sample.site)
        for number, own in enumerate(shards.values()):
            yield draft.spelt[split] or "train", number, len(shards), own


def _saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def _parquet_file(draft, samples, classes):
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": classes}}
    columns = {
        "image": [{"bytes": png(sample.pixels), "path": draft.name(sample)} for sample in samples],
        "label": [classes.index(sample.label) for sample in samples],
    }
    table = pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    return _saved(lambda file: pq.write_table(table, file))


def parquet(draft):
    """As Hugging Face writes it, which allows no hyphen in a split's name."""
    for split, number, count, samples in _shards(draft):
        name = f"data/{split.replace('-', '_')}-{number:05d}-of-{count:05d}.parquet"
        draft.files[name] = _parquet_file(draft, samples, draft.class_order(draft.victim in samples))
        for sample in samples:
            if not split.isalpha():  # its library keeps a name such as test_dev or train2017 as it is
                sample.split = split.replace("-", "_")
            draft.expect(sample, f"{name}:{sample.stem}", sample.label)
    # Files that disagree about their classes have no one meaning in the format's own library.
    draft.is_damaged = draft.has("another order")
    name = f"data/{draft.spelt['train'] or 'train'}-00900-of-00901.parquet"
    draft.later[name] = _parquet_file(draft, draft.newcomers(), draft.classes)


def _tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def webdataset(draft):
    in_folders = draft.random.random() < 0.5

    def shard_name(split, number):
        return f"{split}/{number:06d}.tar" if in_folders else f"zoo-{split}-{number:06d}.tar"

    for split, number, _, samples in _shards(draft):
        members = {}
        for sample in samples:
            label = str(draft.classes.index(sample.label))
            members[f"{sample.stem}.cls"] = label.encode() + b"\r\n" * draft.has("crlf")
            if sample is not draft.deleted:
                members[draft.name(sample)] = png(sample.pixels)
                draft.expect(sample, f"{shard_name(split, number)}:{sample.stem}", label)
        draft.files[shard_name(split, number)] = _tar(members)
    first, last = draft.newcomers()
    odd = {"a.png": png(first.pixels), "a.json": b'{"label": 7}', "b.png": png(last.pixels), "b.cls": b"1"}
    draft.later[shard_name(draft.spelt["train"] or "train", 900)] = _tar(odd)


def numpy_arrays(draft):
    """One .npz with a pair of arrays for each split, an .npz for each split, or an .npy for each array."""
    arrangement = draft.random.choice(["one file", "a file for each split", "a file for each array"])
    arrays = {}
    for split, samples in grouped(draft.samples, lambda sample: sample.split).items():
        images = np.stack([sample.pixels for sample in samples])
        labels = np.array([draft.classes.index(sample.label) for sample in samples])
        for sample, label in zip(samples, labels, strict=True):
            draft.expect(sample, f"{split}:{sample.stem}", str(label))
        if draft.has("channels first"):
            images = images.transpose(0, 3, 1, 2)
        if draft.has("one-hot"):
            labels = np.eye(len(draft.classes), dtype=np.float32)[labels]
        elif draft.has("labels in a column"):
            labels = labels[:, None]
        name = draft.spelt[split] or "train"
        if arrangement == "a file for each split":
            draft.files[f"{name}.npz"] = _saved(lambda file, x=images, y=labels: np.savez(file, images=x, labels=y))
        else:
            arrays |= {f"x_{name}": images, f"y_{name}": labels}
    if arrangement == "one file":
        draft.files["zoo.npz"] = _saved(lambda file: np.savez(file, **arrays))
    else:
        draft.files |= {f"{name}.npy": _saved(lambda file, own=own: np.save(file, own)) for name, own in arrays.items()}
    draft.later["preview.png"] = png(draft.newcomers()[0].pixels)


def _crc_table():
    table = list(range(256))
    for _ in range(8):
        table = [(value >> 1) ^ (0x82F63B78 if value & 1 else 0) for value in table]
    return table


_CRC_TABLE = _crc_table()


def _masked_crc(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _record(features):
    """A framed tf.train.Example, from one bytes or whole number for each feature."""
    entries = b""
    for name, value in features.items():
        feature = _field(1, _field(1, value)) if isinstance(value, bytes) else _field(3, _field(1, _varint(value)))
        entries += _field(1, _field(1, name.encode()) + _field(2, feature))
    example = _field(1, entries)
    length = struct.pack("<Q", len(example))
    return length + _masked_crc(length) + example + _masked_crc(example)


def tfrecords(draft):
    """As TFDS or TF-Slim writes them."""
    is_tfds = draft.random.random() < 0.5
    folder = "zoo/1.0.0" if is_tfds and draft.random.random() < 0.5 else ""
    image, label = ("image", "label") if is_tfds else ("image/encoded", "image/class/label")

    def shard_name(split, number, count):
        place = f"{number:05d}-of-{count:05d}"
        return join(folder, f"zoo-{split}.tfrecord-{place}" if is_tfds else f"zoo_{split}_{place}.tfrecord")

    def records(samples):
        return b"".join(_record({image: png(own.pixels), label: draft.classes.index(own.label)}) for own in samples)

    for split, number, count, samples in _shards(draft):
        draft.files[shard_name(split, number, count)] = records(samples)
        for sample in samples:
            draft.expect(sample, f"{shard_name(split, number, count)}:{sample.stem}", sample.label)
    if is_tfds:
        draft.files[join(folder, "label.labels.txt")] = draft.text(draft.classes)
    else:
        draft.files["labels.txt"] = draft.text(f"{at}:{name}" for at, name in enumerate(draft.classes))
    draft.later[shard_name(draft.spelt["train"] or "train", 900, 901)] = records(draft.newcomers())
