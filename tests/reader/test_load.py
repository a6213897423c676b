"""The guarantees of `load`, on real pipelines."""

import inspect
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import shardwright
from shardwright import Dataset, ShardwrightError, load
from shardwright.dataset import unwrap
from shardwright.reader.records import Records
from shardwright.reader.samplers.order import Order
from shardwright.reader.tensorflow import fetch
from support.reader import batches, bytes_read, cluster, joined, numbered, numbers, publish


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return publish(tmp_path_factory.mktemp("small"), numbered(50))


def planned(dataset, batch_size, seed, epochs, remainder):
    """The global batches by NumPy, which knows of no cluster, shard or start."""
    records = Records.of(unwrap(dataset), "train")
    order = Order(records.count, batch_size, records.record_bytes, seed)
    places = [np.arange(first, min(first + batch_size, records.count)) for first in range(0, records.count, batch_size)]
    steps = range(dataset.steps("train", batch_size, remainder))
    return [order.records(np, e, order.window_of(t), places[t]).tolist() for e in range(epochs) for t in steps]


def check_guarantees(root, count, shards, workers, local, each, remainder, shuffle, start):
    pixels, batch = numbered(count), workers * local * each
    dataset = publish(root, pixels, shards=shards)
    expected = planned(dataset, batch, 7 if shuffle else None, 2, remainder)
    start %= len(expected) + 1
    options = {"batch_size": batch, "shuffle": shuffle, "seed": 7, "epochs": 2, "remainder": remainder}
    steps = cluster(dataset, workers, local, start_step=start, scale="none", **options)
    assert numbers(steps) == expected[start:]
    for step, records in zip(steps, expected[start:], strict=True):
        np.testing.assert_array_equal(joined(step, "data"), pixels[records])
        assert joined(step, "label").tolist() == [record % 3 for record in records]
        assert remainder == "keep" or {len(batch["data"]) for batch in step} == {each}
    for epoch in np.split(np.concatenate(expected), 2):
        assert len(set(epoch)) == len(epoch) == (count - count % batch if remainder == "drop" else count)


@pytest.mark.parametrize(
    "case",
    [
        (101, 2, 3, 2, 2, "keep", True, 0),  # more workers than shards
        (3, 1, 5, 1, 1, "keep", False, 0),  # fewer records than replicas
        (5, 5, 2, 2, 2, "pad", True, 1),  # a split smaller than a batch
        (250, 7, 1, 4, 1, "drop", True, 77),
        (250, 4, 2, 1, 2, "pad", False, 43),
        (9, 2, 1, 1, 4, "drop", False, 4),  # resumed at the very end
    ],
)
def test_the_guarantees_in_hard_cases(tmp_path, case):
    check_guarantees(tmp_path, *case)


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.integers(1, 400),
    st.integers(1, 9),
    st.sampled_from([1, 2, 3, 5]),
    st.integers(1, 3),
    st.integers(1, 6),
    st.sampled_from(["keep", "pad", "drop"]),
    st.booleans(),
    st.integers(0, 500),
)
def test_the_guarantees_in_any_case(tmp_path_factory, count, shards, workers, local, each, remainder, shuffle, start):
    count += workers * local * each * (remainder == "drop")
    check_guarantees(tmp_path_factory.mktemp("any"), count, shards, workers, local, each, remainder, shuffle, start)


def test_the_defaults_are_one_epoch_in_order_as_floats_and_iterating_again_repeats(small):
    loaded = load(Path(small.path), "Training", batch_size=16)
    assert loaded.element_spec == (tf.TensorSpec([None, 2, 2, 1], tf.float32), tf.TensorSpec([None], tf.int64))
    for _ in range(2):
        np.testing.assert_allclose(np.concatenate([images for images, _ in loaded]), numbered(50) / 255, rtol=1e-6)


def test_padding_has_static_shapes_and_no_weight(small):
    loaded = load(small, batch_size=16, remainder="pad", one_hot=True, channels_first=True)
    assert [spec.shape for spec in loaded.element_spec] == [(16, 1, 2, 2), (16, 3), (16,)]
    *_, (images, labels, weights) = loaded.as_numpy_iterator()
    assert weights.tolist() == [1, 1] + [0] * 14
    assert labels[:2].tolist() == [[1, 0, 0], [0, 1, 0]]
    np.testing.assert_allclose(images[:2], numbered(50)[48:].transpose(0, 3, 1, 2) / 255, rtol=1e-6)


def test_the_graph_is_portable_endless_and_no_larger_for_more_records(small, tmp_path):
    options = {"batch_size": 10, "shuffle": True, "as_dict": True, "start_step": 3}
    endless = load(small, epochs=None, **options)
    graph = endless._as_serialized_graph()
    large = load(publish(tmp_path, numbered(5000)), epochs=10**6, **options)
    assert len(large._as_serialized_graph().numpy()) < len(graph.numpy()) + 2000
    assert b"PyFunc" not in graph.numpy()
    assert endless.cardinality() == tf.data.INFINITE_CARDINALITY
    rebuilt = tf.data.experimental.from_variant(tf.raw_ops.DatasetFromGraph(graph_def=graph), endless.element_spec)
    assert numbers([batch] for batch in rebuilt.take(12).as_numpy_iterator()) == planned(small, 10, 0, 3, "keep")[3:]


def test_offsets_too_many_to_keep_are_looked_up(small, monkeypatch):
    monkeypatch.setattr(fetch, "_TABLE_RECORDS", 10)
    assert numbers(cluster(small, 1, 1, batch_size=4, shuffle=True, epochs=1)) == planned(small, 4, 0, 1, "keep")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("options", "share"), [({"context": tf.distribute.InputContext(5, 3, 5)}, 1 / 5), ({"start_step": 70}, 1 / 8)]
)
def test_a_worker_reads_its_share_and_a_resumed_run_what_is_left(tmp_path, options, share):
    dataset = publish(tmp_path, numbered(3200, (32, 32, 3)), shards=2)
    loaded = load(dataset, batch_size=40, shuffle=True, epochs=1, **options)
    iterator, before = iter(loaded), bytes_read()
    assert sum(len(labels) for _, labels in iterator) == 3200 * share
    total = sum(Path(file).stat().st_size for file in dataset.files())
    assert 0.95 * share < (bytes_read() - before) / total < 1.1 * share


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_what_is_read_ahead_is_bounded_in_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr("shardwright.reader.samplers.order.WINDOW_BYTES", 100_000)
    loaded = load(publish(tmp_path, numbered(3200, (32, 32, 3))), batch_size=4, shuffle=True, epochs=1)
    iterator, before = iter(loaded), bytes_read()
    ahead = [bytes_read() - before - step * 4 * 3142 for step, _ in enumerate(iterator)]
    assert 100_000 < max(ahead) < 1_000_000  # six windows and twenty batches, of 10 MB


def test_a_dataset_stays_on_its_version(tmp_path):
    publish(tmp_path, numbered(4))
    opened, loaded = Dataset.open(tmp_path), load(tmp_path, batch_size=9)
    publish(tmp_path, numbered(6))
    assert len(next(iter(loaded))[1]) == 4
    assert len(load(opened, version=1, batch_size=1, start_step=2)) == 2
    named = [load(opened, batch_size=1), load(tmp_path, version=1, batch_size=1, start_step=1)]
    assert [len(each) for each in (*named, load(tmp_path, batch_size=1))] == [4, 3, 6]
    for source in (tmp_path, opened):
        for options in ({"start_step": 1}, {"context": tf.distribute.InputContext(2, 0, 2)}):
            with pytest.raises(ShardwrightError, match="must name its version"):
                load(source, batch_size=2, **options)


def test_damage_names_the_file_whether_it_is_found_at_once_or_while_reading(tmp_path):
    dataset = publish(tmp_path, numbered(30))
    loaded = load(dataset, batch_size=4)
    shard = Path(dataset.files()[1])
    offsets = Path(Records.of(unwrap(dataset), "train").offsets[1])
    good, table = shard.read_bytes(), offsets.read_bytes()
    other = Path(publish(tmp_path / "other", numbered(30, (3, 3, 1))).files()[1]).read_bytes()
    damages = [
        (shard, None, shard),
        (shard, good[:-3], shard),
        (shard, good[: np.frombuffer(table, "<i8")[-2]], shard),  # ends cleanly, a record early
        (shard, b"", shard),
        (shard, other, shard),
        (shard, good[:200] + bytes([good[200] ^ 1]) + good[201:], shard),
        (offsets, None, offsets),
        (offsets, table[:-8], offsets),
        (offsets, bytes(len(table)), shard),
    ]
    for path, content, named in damages:
        kept = path.read_bytes()
        path.unlink() if content is None else path.write_bytes(content)
        with pytest.raises(tf.errors.OpError, match=re.escape(str(named))):
            list(loaded)
        if content is None or len(content) != len(kept):
            with pytest.raises(ShardwrightError, match=re.escape(str(named))):
                load(dataset, batch_size=4)
        path.write_bytes(kept)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shuffle": True}, "needs epochs="),
        ({"batch_size": 0}, "at least 1"),
        ({"batch_size": 2.5}, "whole number"),
        ({"epochs": 0}, "at least 1"),
        ({"seed": None}, "whole number"),
        ({"start_step": -1}, "at least 0"),
        ({"start_step": 6}, "past the end"),
        ({"remainder": "skip"}, "'keep', 'pad', 'drop'"),
        ({"remainder": "drop", "batch_size": 51}, "would leave nothing"),
        ({"split": "test"}, "has no split"),
        ({"version": 2}, "the Dataset is version 1"),
        ({"context": tf.distribute.InputContext(1, 0, 4)}, "among 4 replicas"),
        ({"context": tf.distribute.InputContext(2, 0, 1)}, "same number of replicas"),
        ({"context": 2}, "InputContext"),
        ({"scale": 255}, "must be one of"),
        ({"scale": "dataset"}, "needs the mean"),
        ({"size": (1, 2, 3)}, "height, width"),
        ({"one_hot": 2}, "need 3 classes"),
        ({"augment": "faces!"}, "'cifar', 'face'"),
        ({"augment": [abs]}, "NumpyFunction"),
        ({"dtype": "float32"}, "scale='none'"),
    ],
)
def test_mistakes_are_refused_in_plain_words(small, options, message):
    with pytest.raises(ShardwrightError, match=message):
        shardwright.load(small, **{"batch_size": 10, **options})


@pytest.mark.parametrize("function", [load, shardwright.load_balanced, shardwright.load_weighted])
def test_help_shows_the_shared_options_with_their_defaults(function):
    parameters = inspect.signature(function).parameters
    assert "options" not in parameters
    assert [parameters[name].default for name in ("size", "scale", "pad_to")] == [None, "auto", "dataset"]


def test_a_misspelt_option_is_refused(small):
    with pytest.raises(TypeError, match="'onehot'"):
        load(small, batch_size=2, onehot=True)


def test_further_features_and_unlabelled_records(tmp_path):
    extras = [{"age": 7, "score": 0.5, "site": "é"}, {}]
    features = {"age": "int64", "score": "float32", "site": "string"}
    dataset = publish(tmp_path, numbered(2), labels=[1, -1], extras=extras, features=features)
    (batch,) = batches(dataset, batch_size=3, as_dict=True, one_hot=True, remainder="pad")
    assert batch["key"].tolist() == [b"0", b"1", b""]
    assert batch["label"][:2].tolist() == [[0, 1], [0, 0]]
    assert (batch["age"][:2].tolist(), batch["site"][:2].tolist()) == ([7, -1], ["é".encode(), b""])
    np.testing.assert_array_equal(batch["score"][:2], [0.5, np.nan])
