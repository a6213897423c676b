"""The examples for other frameworks, on the demo's sample of Fashion-MNIST."""

import os
import re
import subprocess
import sys

import pytest

import shardwright
from shardwright.demo import lay_out
from support.builds import build
from support.scale import ROOT, free_port

pytestmark = [pytest.mark.slow, pytest.mark.frameworks]


@pytest.fixture(scope="module")
def fashion(tmp_path_factory):
    root = tmp_path_factory.mktemp("fashion")
    build(lay_out(root / "demo"), root / "out", split="train=0.8,test=0.2", color="gray")
    return shardwright.Dataset.open(root / "out")


def run(*line, **environment):
    """What it printed, once it is seen to have learned: chance is a tenth."""
    line = [sys.executable, *map(str, line)]
    done = subprocess.run(line, capture_output=True, text=True, env=os.environ | environment, check=False)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"Test accuracy.*: (\S+)", done.stdout)[1]) > 0.45, done.stdout
    return done.stdout


def test_two_processes_train_on_every_image_and_one_resumes_to_the_same_weights(fashion, tmp_path):
    import torch

    def train(processes, epochs, checkpoint):
        launch = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}", "--master-addr=127.0.0.1"]
        flags = ["--version=1", f"--epochs={epochs}", f"--checkpoint={tmp_path / checkpoint}"]
        script = ROOT / "examples/train_torch.py"
        return run(*launch, f"--master-port={free_port()}", script, fashion.path, *flags, GLOO_SOCKET_IFNAME="lo")

    count = fashion.counts["train"]
    assert count % 128
    assert f"Epoch 3: {3 * count:,} images" in train(2, 3, "resumed")
    before = torch.load(tmp_path / "resumed")["model"]
    assert f"Epoch 4: {count:,} images" in train(1, 4, "resumed")
    assert "on 2 processes" in train(2, 4, "whole")
    resumed, whole = (torch.load(tmp_path / name)["model"] for name in ("resumed", "whole"))
    for name, weights in whole.items():
        assert (resumed[name] - weights).norm() < 0.02 * (before[name] - weights).norm()


def test_jax_trains_through_grain(fashion):
    assert "with JAX" in run(ROOT / "examples/train_jax.py", fashion.path, "--epochs=5")


def test_grain_resumes_from_its_own_checkpoint(fashion):
    import grain

    def batches():
        records = shardwright.Dataset.open(fashion.path).records()
        sampler = grain.samplers.IndexSampler(len(records), shuffle=True, seed=0, num_epochs=1)
        return iter(grain.DataLoader(data_source=records, sampler=sampler, operations=[grain.transforms.Batch(4)]))

    first, second = batches(), batches()
    next(first)
    second.set_state(first.get_state())
    assert next(second)["key"].tolist() == next(first)["key"].tolist()


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_keras_trains_on_another_backend(fashion, backend):
    assert f"the {backend} backend" in run(ROOT / "examples/train_keras.py", fashion.path, KERAS_BACKEND=backend)
