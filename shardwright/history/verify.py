"""Reading a version back, to see that it is what its manifest says."""

from collections.abc import Iterator
from typing import BinaryIO, cast

import numpy as np
import xxhash

from shardwright import storage
from shardwright.format import findings, rows, tfrecord
from shardwright.format.example import parse_example
from shardwright.format.manifest import Shard
from shardwright.format.version import Version
from shardwright.labels import soundness


def checksum(path: str) -> str:
    digest = xxhash.xxh3_128()
    with storage.open_read(path) as file:
        while block := file.read(2**22):
            digest.update(block)
    return digest.hexdigest()


class _Summing:
    """A stream that takes the checksum of what is read, so that a shard is read once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.digest = file, xxhash.xxh3_128()

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        self.digest.update(data)
        return data


def problems(version: Version) -> Iterator[str]:
    """A sentence for each thing that is wrong."""
    manifest = version.manifest
    missing = {name for name in manifest.files() if storage.stat(version.file(name)) is None}
    yield from (f"{version.file(name)} is missing." for name in sorted(missing))
    keys = bytearray()  # 16 bytes a record
    for name, split in manifest.splits.items():
        labels, whole = _no_counts(version), True
        for shard in split.shards:
            if missing & {shard.file, shard.offsets}:
                whole = False
                continue
            try:
                _read_shard(version, shard, labels, keys)
            except ValueError as error:
                whole = False
                yield f"{version.file(shard.file)}: {error}."
        single, having, amounts = labels
        expected = split.count, split.class_counts, split.annotation_counts or [0] * len(manifest.classes)
        if whole and (single.sum(), (single + having)[:-1].tolist(), amounts[:-1].tolist()) != expected:
            yield f"The {single.sum():,} records of {name} do not have the manifest's counts by class."
    if repeated := len(keys) // 16 - len(np.unique(np.frombuffer(keys, "V16"))):
        yield f"{repeated:,} records repeat another record's key."
    if not missing & set(manifest.index):
        yield from _index_problems(version)
    for name in sorted(set(manifest.findings) - missing):
        try:
            rows.read_parquet(version.file(name), schema=findings.SCHEMA)
        except ValueError as error:
            yield f"{error}."


def is_whole(version: Version, shard: Shard) -> bool:
    """Whether a shard and its offsets are what the manifest says. It reads both."""
    try:
        _read_shard(version, shard, _no_counts(version), bytearray())
    except (FileNotFoundError, ValueError):
        return False
    return True


def _no_counts(version: Version) -> np.ndarray:
    """By label, with -1 last: the records of that class, those that have it among others, and its objects or pixels."""
    return np.zeros((3, len(version.manifest.classes) + 1), np.int64)


def _read_shard(version: Version, shard: Shard, counts: np.ndarray, keys: bytearray) -> None:
    offsets, manifest, (labels, having, amounts) = [], version.manifest, counts
    with storage.open_read(version.file(shard.file)) as file:
        stream = _Summing(file)
        for offset, content in tfrecord.read_records(cast(BinaryIO, stream), shard.bytes):
            match lists := parse_example(content):
                case {"data": [bytes()], "label": [int(label)], "key": [bytes(key)]} if -1 <= label < len(labels) - 1:
                    labels[label] += 1
                    keys += xxhash.xxh3_128_digest(key)
                case _:
                    raise tfrecord.CorruptRecord(offset, "lacks its data, its key or a valid label")
            if manifest.annotations:
                try:
                    found = soundness.amounts(lists, manifest.annotations, len(manifest.classes), manifest.shape[:2])
                except ValueError as error:
                    raise tfrecord.CorruptRecord(offset, str(error)) from None
                having[list(found)] += 1
                amounts[list(found)] += np.array(list(found.values()), np.int64)
            offsets.append(offset)
    if len(offsets) != shard.count:
        raise ValueError(f"it has {len(offsets):,} records, not {shard.count:,}")
    if stream.digest.hexdigest() != shard.checksum:
        raise ValueError("its checksum is not the manifest's")
    if storage.read(version.file(shard.offsets)) != np.array([*offsets, shard.bytes], "<u8").tobytes():
        raise ValueError(f"its records are not where {shard.offsets} says")


def _index_problems(version: Version) -> Iterator[str]:
    inputs = records = 0
    for name in version.manifest.index:
        try:
            table = rows.read_parquet(version.file(name))
        except ValueError as error:
            yield f"{error}."
            return
        inputs, records = inputs + len(table), records + int(rows.array(table["copies"], 0).sum())
    expected = sum(version.manifest.fates.values()), sum(version.counts.values())
    if (inputs, records) != expected:
        yield f"The index has {inputs:,} inputs and {records:,} records, not {expected[0]:,} and {expected[1]:,}."
