"""Seeded inputs, made once from Debian's mate-backgrounds and dataset-fashion-mnist and kept in the cache."""

import functools
import gzip
import hashlib
import json
import shutil
import struct
import sys
import tarfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import simplejpeg
from harness import CACHE, CORES
from PIL import Image, ImageDraw

BACKGROUNDS = Path("/usr/share/backgrounds/mate/nature")
FASHION = Path("/usr/share/datasets/fashion-mnist")
CLASSES = 12
SPLITS = ("train", "t10k")
BOXES_FILE = "annotations/instances_train.json"


def _cached(name: str, make: Callable[[Path], None]) -> Path:
    folder = CACHE / "inputs" / name
    if not folder.exists():
        if not (BACKGROUNDS.is_dir() and FASHION.is_dir()):
            sys.exit("The inputs come from two Debian packages: apt-get install mate-backgrounds dataset-fashion-mnist")
        print(f"Making {name}", file=sys.stderr)
        partial = folder.with_name(f"{name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        make(partial)
        partial.rename(folder)
    return folder


@functools.cache
def _scene(label: int, width: int) -> np.ndarray:
    image = Image.open(sorted(BACKGROUNDS.glob("*.jpg"))[label]).convert("RGB")
    return np.asarray(image.resize((width, width * image.height // image.width), Image.Resampling.LANCZOS))


def _crop(scene: np.ndarray, height: int, width: int, random: np.random.Generator) -> np.ndarray:
    top, left = random.integers(0, (scene.shape[0] - height, scene.shape[1] - width))
    return scene[top : top + height, left : left + width].copy()


def photo(number: int, seed: int = 0) -> bytes:
    """About 500×375, one in four upright. A random patch in the middle makes each one distinct."""
    random = np.random.default_rng([seed, number])
    sides = (int(random.integers(333, 418)), 500)
    scene = _scene(number % CLASSES, int(random.choice([900, 1100, 1400, 1800])))
    pixels = _crop(scene, *(sides[::-1] if random.random() < 0.25 else sides), random)
    pixels[200:208, 200:208] = random.integers(0, 256, (8, 8, 3))
    return simplejpeg.encode_jpeg(pixels, 90, colorsubsampling="420")


def _camera_photo(number: int) -> bytes:
    """4032×3024, with the sensor noise that makes a phone's file about 3 MB and slow to decode."""
    random = np.random.default_rng([1, number])
    pixels = _crop(_noisy_scene(number % CLASSES), 3024, 4032, random)
    return simplejpeg.encode_jpeg(pixels, 92, colorsubsampling="420")


@functools.cache
def _noisy_scene(label: int) -> np.ndarray:
    scene = _scene.__wrapped__(label, 5400)
    noise = np.random.default_rng(label).integers(-7, 8, (*scene.shape[:2], 1), np.int16)
    return (scene + noise).clip(0, 255).astype(np.uint8)


def photo_key(number: int) -> str:
    return f"class{number % CLASSES:02d}/{number:06d}.jpg"


def _class_folders(folder: Path, count: int, content: Callable[[int], bytes]) -> None:
    def write_class(label: int) -> None:
        (folder / photo_key(label)).parent.mkdir()
        for number in range(label, count, CLASSES):
            (folder / photo_key(number)).write_bytes(content(number))

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(write_class, range(min(count, CLASSES))))


def photos(count: int) -> Path:
    return _cached(f"photos-{count}", lambda folder: _class_folders(folder, count, photo))


def packed_photos(count: int) -> Path:
    def make(folder: Path) -> None:
        with tarfile.open(folder / "photos.tar.gz", "w:gz", format=tarfile.GNU_FORMAT, compresslevel=6) as archive:
            for inner in sorted(photos(count).iterdir()):
                archive.add(inner, inner.name)

    return _cached(f"packed-{count}", make) / "photos.tar.gz"


def real_photos(originals: Path, count: int) -> Path:
    """The JPEGs in a folder for each class, copied round and round until there are `count`."""
    files = sorted(path for path in originals.glob("*/*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not files:
        sys.exit(f"{originals} has no JPEG files in a folder for each class.")

    def make(folder: Path) -> None:
        for number in range(count):
            file = files[number % len(files)]
            (folder / file.parent.name).mkdir(exist_ok=True)
            shutil.copyfile(file, folder / file.parent.name / f"{number:06d}.jpg")

    return _cached(f"real-{hashlib.sha256(repr(files).encode()).hexdigest()[:8]}-{count}", make)


def camera_photos(count: int) -> Path:
    return _cached(f"camera-{count}", lambda folder: _class_folders(folder, count, _camera_photo))


class _Object(NamedTuple):
    label: int  # from 1, since COCO starts there and 0 is a mask's background
    left: int
    top: int
    width: int
    height: int


def _objects(number: int, height: int, width: int) -> Iterator[_Object]:
    """Seven to a photo on average, as in COCO."""
    random = np.random.default_rng([3, number])
    for _ in range(random.integers(1, 14)):
        size = random.integers(16, (width // 2, height // 2))
        corner = random.integers(0, (width, height) - size)
        yield _Object(int(random.integers(1, CLASSES + 1)), *corner.tolist(), *size.tolist())


def _write_photo(folder: Path, number: int) -> tuple[int, int]:
    """Its height and width."""
    folder.mkdir(exist_ok=True)
    (folder / f"{number:06d}.jpg").write_bytes(content := photo(number))
    return simplejpeg.decode_jpeg_header(content)[:2]


def boxes(count: int) -> Path:
    """Photos in train/, and their boxes in COCO's form."""

    def make(folder: Path) -> None:
        images, objects = [], []
        for number in range(count):
            height, width = _write_photo(folder / "train", number)
            images.append({"id": number, "file_name": f"{number:06d}.jpg", "height": height, "width": width})
            for label, *box in _objects(number, height, width):
                objects.append(
                    {"id": len(objects), "image_id": number, "category_id": label, "bbox": box, "iscrowd": 0}
                )
        categories = [{"id": label, "name": f"class{label:02d}"} for label in range(1, CLASSES + 1)]
        (folder / BOXES_FILE).parent.mkdir()
        (folder / BOXES_FILE).write_text(
            json.dumps({"images": images, "annotations": objects, "categories": categories})
        )

    return _cached(f"boxes-{count}", make)


def masks(count: int) -> Path:
    """Photos in images/, and in masks/ a gray PNG of class indices for each, with an ellipse for each object."""

    def make(folder: Path) -> None:
        (folder / "masks").mkdir()
        for number in range(count):
            height, width = _write_photo(folder / "images", number)
            mask = Image.new("L", (width, height))
            for label, left, top, across, down in _objects(number, height, width):
                ImageDraw.Draw(mask).ellipse((left, top, left + across, top + down), label)
            mask.save(folder / f"masks/{number:06d}.png")

    return _cached(f"masks-{count}", make)


@functools.cache
def fashion_arrays(split: str) -> tuple[np.ndarray, np.ndarray]:
    images = gzip.decompress((FASHION / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FASHION / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28), np.frombuffer(labels, np.uint8, offset=8)


def _idx_header(code: int, *shape: int) -> bytes:
    return struct.pack(f">HBB{len(shape)}I", 0, code, len(shape), *shape)


def fashion(shrink: int) -> Path:
    """The whole set as Debian has it, or the start of each split."""

    def make(folder: Path) -> None:
        for split in SPLITS:
            for kind, array in zip(("images-idx3", "labels-idx1"), fashion_arrays(split), strict=True):
                part = array[: len(array) // shrink]
                content = gzip.compress(_idx_header(0x08, *part.shape) + part.tobytes(), 6)
                (folder / f"{split}-{kind}-ubyte.gz").write_bytes(content)

    return _cached(f"fashion-{shrink}", make)


def _halves(numbers: np.ndarray) -> np.ndarray:
    """For each number another image: the top of one garment over the bottom of another."""
    garments = fashion_arrays("train")[0]
    rounds, tops = np.divmod(numbers, len(garments))
    return np.concatenate([garments[tops, :14], garments[(tops + 1009 * rounds) % len(garments), 14:]], axis=1)


def garment_arrays(count: int) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Images and labels in two splits, of which the second has a seventh, as in Fashion-MNIST."""
    parts = np.split(np.arange(count), [count - count // 7])
    return {split: (_halves(at), (at % 10).astype(np.uint8)) for split, at in zip(SPLITS, parts, strict=True)}


def garments(count: int) -> Path:
    def make(folder: Path) -> None:
        for split, arrays in garment_arrays(count).items():
            for kind, array in zip(("images-idx3", "labels-idx1"), arrays, strict=True):
                (folder / f"{split}-{kind}-ubyte").write_bytes(_idx_header(0x08, *array.shape) + array.tobytes())

    return _cached(f"garments-{count}", make)


def small_images(name: str, labels: np.ndarray, *, identical: bool = False) -> Path:
    """IDX files of 28×28 images, each made of two garments, or all the same."""

    def make(folder: Path) -> None:
        (folder / "train-labels-idx1-int").write_bytes(_idx_header(0x0C, len(labels)) + labels.astype(">i4").tobytes())
        with open(folder / "train-images-idx3-ubyte", "wb") as file:
            file.write(_idx_header(0x08, len(labels), 28, 28))
            for numbers in np.array_split(np.arange(len(labels)) * (not identical), 100):
                file.write(_halves(numbers).tobytes())

    return _cached(f"{name}-{len(labels)}", make)
