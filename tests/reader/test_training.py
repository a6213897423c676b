"""Under Keras and real distribution strategies."""

import contextlib
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from shardwright import augment, load
from support.builds import build, class_folders
from support.reader import cluster, numbered, numbers, publish, record
from support.scale import ROOT, free_port

COUNT = 41  # the last batch of 8 has one record, for two replicas


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    return publish(tmp_path_factory.mktemp("uneven"), numbered(COUNT), shards=1, labels=range(COUNT))


@pytest.fixture(scope="module")
def alone(uneven):
    """The global batches with no strategy."""
    return numbers(cluster(uneven, 1, 1, batch_size=8, shuffle=True, epochs=2))


def run_replicas(dataset, *environments):
    line = [sys.executable, "-P", Path(__file__).with_name("replicas.py"), dataset.path]
    with contextlib.ExitStack() as stack:
        processes = [subprocess.Popen(line, stdout=subprocess.PIPE, env=os.environ | each) for each in environments]
        for process in processes:
            stack.enter_context(process)
            stack.callback(process.kill)
        outputs = [process.communicate(timeout=300)[0] for process in processes]
        assert [process.returncode for process in processes] == [0] * len(processes)
    return [json.loads(output.splitlines()[-1]) for output in outputs]


def test_each_epoch_of_fit_has_every_record_once_in_a_new_well_mixed_order(tmp_path):
    info, seen = publish(tmp_path, numbered(500), labels=range(500)), []

    class Witness(keras.Model):
        def call(self, images):
            return images

        def train_step(self, batch):
            tf.numpy_function(lambda labels: seen.extend(labels.tolist()), [batch[1]], [])
            return {}

    model = Witness()
    model.compile(jit_compile=False)
    train = load(info, "train", batch_size=32, shuffle=True, epochs=None, augment="cifar")
    model.fit(train, epochs=3, steps_per_epoch=info.steps("train", batch_size=32), shuffle=False, verbose=0)
    epochs = np.reshape(seen, (3, 500))
    assert (np.sort(epochs) == np.arange(500)).all()
    assert abs(np.corrcoef([np.arange(500), *np.argsort(epochs)]) - np.eye(4)).max() < 0.2
    assert np.mean(abs(np.diff(epochs)) == 1) < 0.05


@pytest.mark.slow
def test_mirrored_strategy_under_fit_and_in_a_custom_loop(uneven, alone):
    (found,) = run_replicas(uneven, {})
    assert found["loops"] == [[[keys, len(keys)] for keys in alone]] * 2
    for run in found["fit"]:
        assert run["seen"] == [[1] * COUNT] * 2
        assert np.isfinite(run["loss"]).all()


@pytest.mark.slow
@pytest.mark.listens
def test_two_worker_processes_end_together_and_see_each_key_once(uneven, alone):
    workers = {"worker": [f"127.0.0.1:{free_port()}" for _ in range(2)]}
    configs = [json.dumps({"cluster": workers, "task": {"type": "worker", "index": i}}) for i in range(2)]
    first, second = run_replicas(uneven, *({"TF_CONFIG": config, "no_proxy": "127.0.0.1"} for config in configs))
    for loops in zip(first["loops"], second["loops"], strict=True):
        steps = [mine + theirs for (mine, _), (theirs, _) in zip(*loops, strict=True)]
        assert steps == alone
        assert [count for loop in loops for _, count in loop] == [len(keys) for keys in steps] * 2
        assert [sorted(epoch) for epoch in np.split(np.concatenate(steps), 2)] == [list(range(COUNT))] * 2


@pytest.mark.slow
def test_the_code_in_the_manual_runs(tmp_path):
    splits = {
        "train": (numbered(300, (32, 32, 3)), np.arange(300) % 10),
        "test": (numbered(10, (32, 32, 3)), range(10)),
    }
    build(splits, tmp_path / "out")
    class_folders(tmp_path / "photos", {"cat": 10, "dog": 10})
    (tmp_path / "faces").mkdir()
    (tmp_path / "faces/0.tfrecord").write_bytes(record(bytes(numbered(1, (126, 126, 3))), 0, "face"))
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.DOTALL)
    loaded = "photos, held_out, augmented, fitting, scoring, pairs, faces, compatible"
    ending = f"""
shapes = [next(iter(each))[0].shape.as_list() for each in ({loaded})]
soft = np.count_nonzero(next(iter(mixed))["labels"].numpy() % 1)
print(json.dumps([int(step), int(model.optimizer.iterations), int(soft), shapes]))
"""
    (tmp_path / "page.py").write_text("\n".join(["import json", *blocks, ending]))
    output = subprocess.check_output([sys.executable, "page.py"], cwd=tmp_path, text=True)
    step, iterations, soft, shapes = json.loads(output.splitlines()[-1])
    assert (step, iterations) == (20, 8) and soft > 0
    sides = [(256, 224), (10, 224), (256, 24), (12, 32), (6, 32), (32, 32), (1, 126), (1, 112)]
    assert shapes == [[count, side, side, 3] for count, side in sides]


def test_the_manual_names_every_option_and_step():
    page = (ROOT / "docs/training.md").read_text()
    names = {*inspect.signature(load).parameters, *augment.__all__} - {"Step"}
    assert [name for name in names if f"`{name}" not in page] == []


@pytest.mark.slow
def test_the_example_learns_fashion_mnist(fashion_mnist, tmp_path):
    build(fashion_mnist, tmp_path)
    output = subprocess.check_output([sys.executable, ROOT / "examples/train.py", tmp_path], text=True)
    print(output)
    assert float(output.rpartition("Test accuracy on 2 replicas:")[2]) >= 0.88
