"""Reading from a real S3 server on loopback."""

import re
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from shardwright import load, storage
from shardwright.reader.tensorflow import fetch
from support.reader import cluster, joined, numbered, numbers, publish, record
from support.scale import moto, s3  # noqa: F401

pytestmark = pytest.mark.slow


def test_a_bucket_gives_a_disks_batches_a_worker_fetches_its_share_and_damage_is_named(s3, tmp_path):  # noqa: F811
    local, remote = (publish(root, numbered(24, (8, 8, 3))) for root in (tmp_path, f"{s3.root}/out"))
    options = {"batch_size": 8, "shuffle": True, "epochs": 1, "scale": "none"}
    s3.requests.clear()
    steps = cluster(remote, 2, 1, **options)
    assert numbers(steps) == numbers(cluster(local, 1, 1, **options))
    np.testing.assert_array_equal(joined(steps[0], "data"), numbered(24, (8, 8, 3))[numbers(steps)[0]])
    ranges = [re.findall(r"\d+", each.headers["range"]) for each in s3.requests if each.path.endswith(".tfrecord")]
    assert sum(int(last) + 1 - int(first) for first, last in ranges) == sum(map(len, map(storage.read, remote.files())))
    assert {each.headers["range"] for each in s3.requests if "/offsets/" in each.path} == {"bytes=0-71"}  # whole files
    with mock.patch.object(fetch, "_TABLE_RECORDS", 10):  # too many to keep, so each run looks up its own
        assert numbers(cluster(remote, 1, 1, **options)) == numbers(steps)

    loaded, shard = load(remote, batch_size=8), remote.files()[1]
    good = storage.read(shard)
    for damaged in (good[:100] + bytes([good[100] ^ 1]) + good[101:], good[:-5], b"", None):
        storage.delete([shard]) if damaged is None else storage.write(shard, damaged)
        with pytest.raises(tf.errors.OpError, match=re.escape(shard)):
            list(loaded)


def test_a_glob_matches_the_same_files_in_a_bucket_as_on_a_disk(s3, tmp_path):  # noqa: F811
    names = ["a.rec", "._a.rec", "b.txt", "x/c.rec", "x/y/d.rec", ".hidden/e.rec"]
    for root in (str(tmp_path), s3.root):
        for label, name in enumerate(names):
            storage.write(f"{root}/{name}", record(b"\0", label, name))
        for pattern, expected in {"*.rec": [0], "**/*.rec": [0, 3, 4], "x/**": [3, 4]}.items():
            ((_, labels),) = load(f"{root}/{pattern}", batch_size=9, shape=(1, 1), dtype="uint8")
            assert labels.numpy().tolist() == expected
