"""The demo's input: a packaged sample of Fashion-MNIST, as untidy as a folder that someone collected."""

import io
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np

from shardwright.errors import ShardwrightError
from shardwright.images.payload import encode_png

# This file is written first, so its presence also tells a demo's folder from one of the user's.
_LICENSE = "fashion-mnist-license.txt"


def lay_out(folder: Path) -> Path:
    """Writes those of the sample's files that are missing, and returns the folder of class folders."""
    if not (folder / _LICENSE).is_file() and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ShardwrightError(f"{folder} holds something else. Give the demo a new folder: shardwright demo FOLDER")
    for name, content in _sample():
        if not (path := folder / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return folder / "images"


def _sample() -> Iterator[tuple[str, bytes]]:
    yield _LICENSE, (files(__name__) / _LICENSE).read_bytes()
    classes = np.load(io.BytesIO((files(__name__) / "fashion-mnist.npz").read_bytes()))
    for name, images in classes.items():
        for number, image in enumerate(images):
            yield f"images/{name}/{number:03d}.png", encode_png(image[..., None])
    yield "images/bag/007 copy.png", encode_png(classes["bag"][7, ..., None])
    yield "images/coat/interrupted download.png", encode_png(classes["coat"][0, ..., None])[:200]
