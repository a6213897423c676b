"""examples/train_photos.py: Keras's augmentation layers behind `load`."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from shardwright import load
from support.builds import build

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(Path(__file__).parents[2] / "examples/train_photos.py"))


@pytest.fixture(scope="module")
def stripes(tmp_path_factory):
    """Photos of mixed sizes, with stripes that lie or stand."""
    root, random = tmp_path_factory.mktemp("stripes"), np.random.default_rng(0)
    for axis, name in enumerate(["lying", "standing"]):
        (root / "in" / name).mkdir(parents=True)
        for number in range(40):
            places = np.indices(random.integers(40, 80, 2))[axis]
            pixels = 128 + np.sin(places * random.uniform(0.5, 1) + number)[..., None] * random.uniform(60, 120, 3)
            Image.fromarray(np.uint8(pixels)).save(root / "in" / name / f"{number}.jpg")
    build(root / "in", root / "out", encoding="original", split="train=0.8,test=0.2")
    return root / "out"


def test_the_example_learns(example, stripes, capsys):
    example["main"]([str(stripes), "--size", "28", "--batch-size", "16", "--epochs", "10"])
    assert float(capsys.readouterr().out.split()[-1]) >= 0.9


def test_labels_are_mixed_and_a_resumed_run_starts_the_layers_choices_again(example, stripes):
    def loaded(start):
        options = {"shuffle": True, "epochs": None, "remainder": "drop", "size": 28, "augment": "imagenet"}
        return load(stripes, version=1, batch_size=16, one_hot=True, start_step=start, **options).take(4)

    def run(batches):
        return [np.array(each) for each in zip(*batches.as_numpy_iterator(), strict=True)]

    plain = run(loaded(0))
    whole, resumed = (run(example["regularised"](loaded(start), 0)) for start in (0, 2))
    assert whole[0].shape == plain[0].shape and not np.allclose(whole[0], plain[0], atol=0.1)
    np.testing.assert_allclose(whole[1].sum(2), 1, atol=1e-5)
    assert ((whole[1] > 0.01) & (whole[1] < 0.99)).any((1, 2)).all()  # by MixUp and by CutMix
    assert not np.allclose(resumed[0][:2], whole[0][2:], atol=0.1)
    np.testing.assert_array_equal(run(example["regularised"](loaded(0), 0))[0], whole[0])
