"""The reader's numbers have limits, and a process that reads can always exit."""

import subprocess
import sys

import pytest

import shardwright
from shardwright import ShardwrightError, augment
from tests.support.builds import build, class_folders


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    build(class_folders(folder / "in", {"cat": 4, "dog": 4}), folder / "out", size=8)
    return folder / "out"


@pytest.mark.parametrize("name", ["batch_size", "epochs", "start_step", "size", "one_hot"])
def test_load_refuses_a_huge_number(dataset, name):
    with pytest.raises(ShardwrightError, match=f"{name}=.* at most"):
        shardwright.load(dataset, **{"batch_size": 2, "epochs": None, name: 2**63})


@pytest.mark.parametrize("name", ["classes_per_batch", "images_per_class", "start_step", "steps"])
def test_load_balanced_refuses_a_huge_number(dataset, name):
    with pytest.raises(ShardwrightError, match=f"{name}=.* at most"):
        shardwright.load_balanced(dataset, **{"classes_per_batch": 2, "images_per_class": 2, name: 2**63})


@pytest.mark.parametrize("step", [augment.PadAndCrop, augment.RandomCrop, augment.ResizedCrop])
def test_a_step_refuses_a_huge_side(step):
    with pytest.raises(ShardwrightError, match="at most 16,384"):
        step(16_385)


def test_the_last_step_can_be_read(dataset):
    batches = shardwright.load(dataset, batch_size=2, shuffle=True, epochs=None, version=1, start_step=10**12)
    assert next(iter(batches))[0].shape == (2, 8, 8, 3)


GLOBAL_ITERATOR = """
import sys, time
import shardwright
from shardwright import augment

def slow(image):
    time.sleep(0.05)  # so that a call is under way when the script ends
    return image

batches = iter(shardwright.load(sys.argv[1], batch_size=4, epochs=None, augment=augment.NumpyFunction(slow)))
next(batches)
sys.exit(7)
"""


@pytest.mark.slow
def test_a_script_exits_while_its_global_iterator_calls_python(dataset):
    script = [sys.executable, "-c", GLOBAL_ITERATOR, str(dataset)]
    assert subprocess.run(script, capture_output=True, timeout=300, check=False).returncode == 7
