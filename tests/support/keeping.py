"""What must hold of a version that was built with --keep-shards."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import xxhash

from shardwright import Dataset
from shardwright.format.example import parse_example
from shardwright.format.tfrecord import read_records
from support.builds import build, index, version_folder
from support.history import placed, run


def shards(output, version=None):
    """Each shard's path, by the set of its (split, key, record)."""
    dataset, found = Dataset.open(output, version), {}
    for split in dataset.counts:
        for path in dataset.files(split):
            with open(path, "rb") as file:
                held = [(split, parse_example(record)["key"][0], record) for _, record in read_records(file, 2**31)]
            found[frozenset(held)] = Path(path)
    return found


def inodes(output, version=None):
    return {path.stat().st_ino for path in shards(output, version).values()}


def check_index(output):
    """Each row leads to its record and to its payload, inside its own version."""
    folder, dataset = version_folder(output), Dataset.open(output)
    for key, row in index(output).items():
        assert (row["shard"] is None) == (row["store"] is None) == (not row["copies"])
        if row["copies"]:
            assert Path(output, row["store"]) == folder / row["shard"]
            payload = (folder / row["shard"]).read_bytes()[row["store_offset"] :][: row["payload_size"]]
            assert xxhash.xxh3_128_digest(payload) == row["payload_hash"]
            assert dataset.record(key)["key"] == key


def rebuild(source, output, **options):
    """Builds with --keep-shards. It must hold what a default build does, and keep every shard that it could."""
    before, options = shards(output), {**options, "keep_shards": True}
    with tempfile.TemporaryDirectory() as scratch:
        twin = shutil.copytree(output, f"{scratch}/twin")
        result = build(source, output, **options)
        assert result.status in ("published", "unchanged"), result.anomalies
        build(source, twin, **{**options, "keep_shards": False, "no_reuse": True})
        ours, theirs = placed(output), placed(twin)
    if options.get("balance") or options.get("max_per_class"):  # which may choose other images of a class
        assert Counter((r["split"], r["label"]) for r in ours.values()) == Counter(
            (r["split"], r["label"]) for r in theirs.values()
        )
        assert all(ours[key] == theirs[key] for key in ours.keys() & theirs.keys())
    else:
        assert ours == theirs
    run("verify", output)
    check_index(output)

    if result.status == "published" and not (result.reshuffled_because or result.damaged_shards):
        after = shards(output)
        records = frozenset().union(*after)
        untouched = [held for held in before if held <= records]
        assert (result.kept_shards, result.new_shards) == (len(untouched), len(after) - len(untouched))
        assert all(after[held].samefile(before[held]) for held in untouched)
    return result
