"""What an output must hold before its time counts."""

import io
import json
import pickle
import tarfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import inputs
import numpy as np
from harness import SHARDWRIGHT, Run, measure, require
from PIL import Image, ImageOps

from shardwright.format.example import parse_example
from shardwright.format.tfrecord import read_records

Record = tuple[str, int, bytes]  # key, label, data
Check = Callable[[Iterable[Record]], None]

_COMPARED = 40  # photos of each output whose pixels are compared


def _examples(folder: Path) -> Iterator[dict]:
    for path in folder.rglob("*.tfrecord*"):
        with open(path, "rb") as file:
            for _, content in read_records(file, 2**31):
                yield parse_example(content)


def tfrecords(folder: Path) -> Iterator[Record]:
    for features in _examples(folder):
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
    for path in folder.glob("*.pickle"):
        with open(path, "rb") as file:
            while file.peek(1):
                yield pickle.load(file)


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


def _each_once(records: Iterable[Record], source: Path) -> Iterator[tuple[str, bytes]]:
    """Keys and data, while checking that every file of the source comes once, with its folder's label."""
    folders = sorted(source.iterdir())
    labels = {f"{folder.name}/{path.name}": at for at, folder in enumerate(folders) for path in folder.iterdir()}
    for key, label, data in records:
        key = key.rpartition(":")[2]  # without the name of an archive
        require(key in labels, f"{key} is unknown or repeated")
        require(label == labels.pop(key), f"the label of {key} is wrong")
        yield key, data
    require(not labels, f"{len(labels)} photos are missing")


def _pixels(content: bytes) -> np.ndarray:
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB"))


def _require_same(data: bytes, path: Path) -> None:
    """The file's bytes, or at least its pixels: Shardwright does not copy a photo that is turned or has a position."""
    original = path.read_bytes()
    require(data == original or np.array_equal(_pixels(data), _pixels(original)), f"the copy of {path} differs")


def check_copies(records: Iterable[Record], source: Path) -> None:
    for key, data in _each_once(records, source):
        _require_same(data, source / key)


def check_photos(records: Iterable[Record], source: Path, count: int, side: int, decibels: float) -> None:
    """Every photo once, with its label, as a JPEG of the right size. Some are compared with Pillow's centre crop."""
    for key, data in _each_once(records, source):
        image = Image.open(io.BytesIO(data))
        require((image.format, image.size) == ("JPEG", (side, side)), f"{key} is wrong")
        if int(Path(key).stem) < min(_COMPARED, count // 50 + 1):
            expected = ImageOps.fit(Image.open(source / key).convert("RGB"), (side, side), Image.Resampling.BICUBIC)
            errors = np.asarray(image.convert("RGB"), float) - np.asarray(expected)
            found = 10 * np.log10(255**2 / np.mean(errors**2))
            require(found >= decibels, f"{key} is only {found:.1f} dB from the expected image")


def check_boxes(output: Path, source: Path) -> None:
    """Every photo is copied, and has the classes of its objects."""
    expected = defaultdict(list)
    for item in json.loads((source / inputs.BOXES_FILE).read_text())["annotations"]:
        expected[f"train/{item['image_id']:06d}.jpg"].append(item["category_id"] - 1)
    for features in _examples(output):
        key = features["key"][0].decode()
        require(sorted(features["box_labels"]) == sorted(expected.pop(key, [])), f"the objects of {key} are wrong")
        _require_same(features["data"][0], source / key)
    require(not expected, f"{len(expected)} photos are missing")


def check_masks(output: Path, source: Path) -> None:
    """Every photo is copied, and has its mask."""
    expected = {f"images/{path.stem}.jpg": path for path in source.glob("masks/*")}
    for features in _examples(output):
        key = features["key"][0].decode()
        require(key in expected, f"{key} is unknown or repeated")
        _require_same(features["mask"][0], expected.pop(key))
        _require_same(features["data"][0], source / key)
    require(not expected, f"{len(expected)} photos are missing")


def check_build(output: Path, run: Run, **expected: object) -> None:
    """A Shardwright build reported these values, and what it published verifies."""
    found = {name: run.result[name] for name in expected}
    require(found == expected, f"the build reported {found}, not {expected}")
    measure([SHARDWRIGHT, "verify", output])
