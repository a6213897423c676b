"""What an output must hold before its time counts."""

import io
import json
import pickle
import tarfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import inputs
import numpy as np
from harness import SHARDWRIGHT, Run, measure, require
from PIL import Image, ImageOps

from shardwright.format.example import parse_example
from shardwright.format.tfrecord import read_records

Record = tuple[str, int, bytes]  # key, label, data

_COMPARED = 40  # photos of each output whose pixels are compared


def tfrecords(folder: Path) -> Iterator[Record]:
    for path in folder.rglob("*.tfrecord*"):
        with open(path, "rb") as file:
            for _, content in read_records(file, 2**31):
                features = parse_example(content)
                yield features["key"][0].decode(), features["label"][0], features["data"][0]


def webdataset(folder: Path) -> Iterator[Record]:
    for path in folder.glob("*.tar"):
        with tarfile.open(path) as archive:
            members = {member.name: archive.extractfile(member).read() for member in archive}
        for name in members:
            if name.endswith(".json"):
                sample = json.loads(members[name])
                yield sample["name"], sample["label"], members[name.replace(".json", ".jpg")]


def pickled(folder: Path) -> Iterator[Record]:
    return iter(pickle.loads((folder / "photos.pickle").read_bytes()))


def check_fashion(records: Iterable[Record], shrink: int) -> None:
    """Every image once, exactly, with its label."""
    expected = Counter(
        (int(label), image.tobytes())
        for images, labels in map(inputs.fashion_arrays, ("train", "t10k"))
        for image, label in zip(images[: len(images) // shrink], labels, strict=False)
    )
    require(Counter((label, data) for _, label, data in records) == expected, "the records differ from the source")


def check_photos(records: Iterable[Record], source: Path, count: int, side: int, decibels: float) -> None:
    """Every photo once, with its label, as a JPEG of the right size. Some are compared with Pillow's centre crop."""
    numbers = {inputs.photo_key(number): number for number in range(count)}
    for key, label, data in records:
        number = numbers.pop(key, None)
        require(number is not None, f"{key} is unknown or repeated")
        image = Image.open(io.BytesIO(data))
        require((label, image.format, image.size) == (number % inputs.CLASSES, "JPEG", (side, side)), f"{key} is wrong")
        if number < min(_COMPARED, count // 50 + 1):
            expected = ImageOps.fit(Image.open(source / key), (side, side), Image.Resampling.BICUBIC)
            found = 10 * np.log10(255**2 / np.mean((np.asarray(image, float) - np.asarray(expected)) ** 2))
            require(found >= decibels, f"{key} is only {found:.1f} dB from the expected image")
    require(not numbers, f"{len(numbers)} photos are missing")


def check_build(output: Path, run: Run, **expected: object) -> None:
    """A Shardwright build reported these values, and what it published verifies."""
    found = {name: run.result[name] for name in expected}
    require(found == expected, f"the build reported {found}, not {expected}")
    measure([SHARDWRIGHT, "verify", output])
