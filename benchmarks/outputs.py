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


def check_arrays(records: Iterable[Record], splits: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    """Every image once, exactly, with its label."""
    expected = Counter(
        (label, image.tobytes())
        for images, labels in splits
        for image, label in zip(images, labels.tolist(), strict=True)
    )
    require(Counter((label, data) for _, label, data in records) == expected, "the records differ from the source")


def check_fashion(records: Iterable[Record], shrink: int) -> None:
    splits = map(inputs.fashion_arrays, inputs.SPLITS)
    check_arrays(records, ([array[: len(array) // shrink] for array in arrays] for arrays in splits))


def check_photos(records: Iterable[Record], source: Path, count: int, side: int, decibels: float) -> None:
    """Every photo once, with its label, as a JPEG of the right size. Some are compared with Pillow's centre crop."""
    folders = sorted(source.iterdir())
    labels = {f"{folder.name}/{path.name}": at for at, folder in enumerate(folders) for path in folder.iterdir()}
    for key, label, data in records:
        key = key.rpartition(":")[2]  # without the name of an archive
        require(key in labels, f"{key} is unknown or repeated")
        image = Image.open(io.BytesIO(data))
        require((label, image.format, image.size) == (labels.pop(key), "JPEG", (side, side)), f"{key} is wrong")
        if int(Path(key).stem) < min(_COMPARED, count // 50 + 1):
            expected = ImageOps.fit(Image.open(source / key).convert("RGB"), (side, side), Image.Resampling.BICUBIC)
            errors = np.asarray(image.convert("RGB"), float) - np.asarray(expected)
            found = 10 * np.log10(255**2 / np.mean(errors**2))
            require(found >= decibels, f"{key} is only {found:.1f} dB from the expected image")
    require(not labels, f"{len(labels)} photos are missing")


def check_build(output: Path, run: Run, **expected: object) -> None:
    """A Shardwright build reported these values, and what it published verifies."""
    found = {name: run.result[name] for name in expected}
    require(found == expected, f"the build reported {found}, not {expected}")
    measure([SHARDWRIGHT, "verify", output])
