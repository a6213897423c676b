"""Reading a version back, to see that it is what its manifest says."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, cast

import numpy as np
import xxhash

from shardwright import storage
from shardwright.format import findings, indexes, rows, tfrecord
from shardwright.format.example import parse_example
from shardwright.format.manifest import Shard, Split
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


@dataclass
class _Tally:
    """What the records that have been read hold."""

    records: int = 0
    having: Counter[int] = field(default_factory=Counter)  # by label, the records that have the class
    amounts: Counter[int] = field(default_factory=Counter)  # by label, its objects or pixels
    keys: bytearray = field(default_factory=bytearray)  # a hash of 16 bytes for each record

    def agrees_with(self, split: Split, classes: int) -> bool:
        return (
            self.records == split.count
            and [self.having[label] for label in range(classes)] == split.class_counts
            and [self.amounts[label] for label in range(classes)] == (split.annotation_counts or [0] * classes)
        )


def problems(version: Version) -> Iterator[str]:
    """A sentence for each thing that is wrong."""
    manifest = version.manifest
    missing = {name for name in manifest.files() if storage.stat(version.file(name)) is None}
    yield from (f"{version.file(name)} is missing." for name in sorted(missing))
    keys = bytearray()
    for name, split in manifest.splits.items():
        tally = _Tally(keys=keys)
        whole = True
        for shard in split.shards:
            if missing & {shard.file, shard.offsets}:
                whole = False
                continue
            try:
                _read_shard(version, shard, tally)
            except ValueError as error:
                whole = False
                yield f"{version.file(shard.file)}: {error}."
        if whole and not tally.agrees_with(split, len(manifest.classes)):
            yield f"The {tally.records:,} records of {name} do not have the manifest's counts by class."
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
        _read_shard(version, shard, _Tally())
    except (FileNotFoundError, ValueError):
        return False
    return True


def _read_shard(version: Version, shard: Shard, tally: _Tally) -> None:
    """Raises ValueError for the first thing that is wrong."""
    manifest = version.manifest
    classes = len(manifest.classes)
    offsets = []
    with storage.open_read(version.file(shard.file)) as file:
        stream = _Summing(file)
        for offset, content in tfrecord.read_records(cast(BinaryIO, stream), shard.bytes):
            match lists := parse_example(content):
                case {"data": [bytes()], "label": [int(label)], "key": [bytes(key)]} if -1 <= label < classes:
                    tally.records += 1
                    tally.having[label] += 1
                    tally.keys += xxhash.xxh3_128_digest(key)
                case _:
                    raise tfrecord.CorruptRecord(offset, "lacks its data, its key or a valid label")
            if manifest.annotations:
                try:
                    found = soundness.amounts(lists, manifest.annotations, classes, manifest.shape[:2])
                except ValueError as error:
                    raise tfrecord.CorruptRecord(offset, str(error)) from None
                tally.having.update(found.keys())
                tally.amounts.update(found)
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
            table = indexes.read(version.file(name))
        except ValueError as error:
            yield f"{error}."
            return
        inputs += len(table)
        records += int(rows.array(table["copies"], 0).sum())
    due_inputs, due_records = sum(version.manifest.fates.values()), sum(version.counts.values())
    if (inputs, records) != (due_inputs, due_records):
        yield f"The index has {inputs:,} inputs and {records:,} records, not {due_inputs:,} and {due_records:,}."
