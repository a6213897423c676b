"""examples/train_masks.py, and the code in docs/targets.md."""

import re
import runpy

import numpy as np
import pytest
from PIL import Image, ImageDraw

from shardwright.labels.annotation import Annotation, Mask
from support import annotated
from support.scale import ROOT
from support.tasks import built

pytestmark = pytest.mark.slow


def test_the_example_clearly_beats_a_constant_guess(tmp_path, capsys):
    """On noisy images of mixed sizes, with a reddish disc and a bluish square."""
    random, images, annotations = np.random.default_rng(0), {}, {}
    for number in range(48):
        key, mask = (
            f"{'train' if number < 40 else 'test'}/{number}.png",
            Image.new("L", random.integers(36, 56, 2).tolist()),
        )
        for value, draw in enumerate([ImageDraw.Draw(mask).ellipse, ImageDraw.Draw(mask).rectangle], 1):
            corner = random.integers(0, 20, 2)
            draw([*corner, *(corner + 16)], value)
        tints = np.array([[110, 110, 110], [150, 100, 100], [100, 100, 150]])[np.array(mask)]
        images[key] = np.uint8(np.clip(random.normal(tints, 30), 0, 255))
        annotations[key] = Annotation(mask=Mask(np.array(mask), ["ground", "disc", "square"]))
    annotated.build(annotated.write(tmp_path / "in", "masks", annotations, images=images), tmp_path / "out")
    runpy.run_path(str(ROOT / "examples/train_masks.py"))["main"]([str(tmp_path / "out"), "--size=32", "--steps=100"])
    constant, model = map(float, re.findall(r"mean IoU (\S+)", capsys.readouterr().out))
    assert constant < 0.33 and model > 0.7


def test_the_keras_code_in_the_manual_runs(tmp_path, monkeypatch):
    built(tmp_path, "boxes")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/targets.md").read_text(), re.DOTALL)[1], page := {})
    batch = next(iter(page["shifted"]))
    assert batch["images"].shape == [7, 320, 320, 3] and batch["bounding_boxes"]["boxes"].shape == [7, 3, 4]
