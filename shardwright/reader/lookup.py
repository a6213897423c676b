"""`Dataset.record`: an input's record by its key, or why it has none."""

import functools
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from shardwright.errors import ShardwrightError
from shardwright.format import rows
from shardwright.format.version import Version
from shardwright.reader import index
from shardwright.reader.sequence import Record, Shards

# `file` is the number of an index file, and `shard` is -1 for an input that has no record.
_ENTRY = np.dtype([("offset", "i8"), ("shard", "i4"), ("copies", "i4"), ("file", "i4")])
_COPY = re.compile(r"(?P<original>.*)//(?P<number>[2-9]|[1-9]\d{1,9})", re.DOTALL)  # the key of an oversampled copy


class _KeyIndex:
    """Where each key's record lies, in 28 bytes an input. Keys are held as hashes, and confirmed in the record."""

    def __init__(self, version: Version) -> None:
        shards = [shard for split in version.manifest.splits.values() for shard in split.shards]
        self._shards = Shards(version, shards)
        self._files = version.index_files()
        names = pa.array([shard.file for shard in shards], pa.string())
        hashes, entries = [], []
        for number, table in enumerate(index.read(version, ["key", "shard", "offset", "copies"])):
            keys = rows.array(table["key"].cast(pa.binary()), b"")
            hashes.append(np.fromiter(map(xxhash.xxh3_64_intdigest, keys), np.uint64, len(keys)))
            part = np.empty(len(table), _ENTRY)
            part["offset"] = rows.array(table["offset"], 0)
            part["shard"] = rows.array(pc.index_in(table["shard"], names), -1)
            part["copies"] = rows.array(table["copies"], 0)
            part["file"] = number
            entries.append(part)
        every = np.concatenate(hashes)
        order = np.argsort(every)
        self._hashes, self._entries = every[order], np.concatenate(entries)[order]

    def _candidates(self, key: str) -> list[tuple[int, int, int, int]]:
        sought = np.uint64(xxhash.xxh3_64_intdigest(key.encode(errors="replace")))
        first, stop = self._hashes.searchsorted(sought), self._hashes.searchsorted(sought, "right")
        return list(self._entries[first:stop].tolist())

    def record(self, key: str, copy: int = 1) -> Record | None:
        for offset, shard, copies, _ in self._candidates(key):
            if shard >= 0 and copy <= copies:
                row = int(self._shards.offsets(shard).searchsorted(offset, "right")) - 1
                if (found := next(self._shards.read([(shard, row)])))["key"] == key:
                    return found
        return None

    def fate(self, key: str) -> str | None:
        for *_, file in self._candidates(key):
            table = index.read_file(self._files[file], ["key", "fate", "reason"])
            for row in table.filter(pc.equal(table["key"], key)).to_pylist():
                return str(row["fate"]) + (f" ({row['reason']})" if row["reason"] else "")
        return None


_keys = functools.lru_cache(maxsize=4)(_KeyIndex)  # a published version never changes


def record(version: Version, key: str) -> Record:
    if not isinstance(key, str):
        raise ShardwrightError(f"key={key!r}: it must be text. To take records by number, use Dataset.records().")
    keys = _keys(version)
    if found := keys.record(key):
        return found
    # The index lists an oversampled image once, and its copies differ only in their keys.
    if (copy := _COPY.fullmatch(key)) and (found := keys.record(copy["original"], int(copy["number"]))):
        return found | {"key": key}
    where = f"Version {version.number} of {version.root}"
    if fate := keys.fate(key):
        raise ShardwrightError(f"{where} has no record {key!r}: that input's fate is {fate}.")
    raise ShardwrightError(f"{where} has no key {key!r}. Dataset.index() lists the keys.")
