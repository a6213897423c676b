"""Peak memory of a build from a generated file of the size of COCO's train2017, and of a rebuild after one edit."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import harness
import numpy as np
import simplejpeg

import shardwright

IMAGES, OBJECTS, CLASSES = 118_287, 860_001, 80
HEIGHT, WIDTH = 48, 64  # a tenth of COCO's usual sides: the annotations are what is measured
FILE = "annotations/instances_train2017.json"


def _objects(images: int, count: int) -> Iterator[dict]:
    """In no order of images, as in COCO, and with polygons of its mean length in bytes."""
    random = np.random.default_rng(0)
    for number in range(count):
        points = random.uniform(0, (WIDTH / 2, HEIGHT / 2), (random.integers(3, 64), 2))
        points = (points + random.uniform(0, (WIDTH / 2, HEIGHT / 2))).round(2)
        start, size = points.min(0), np.ptp(points, axis=0).clip(0.01)
        yield {
            "segmentation": [points.ravel().tolist()],
            "area": float(size.prod()),
            "iscrowd": 0,
            "image_id": int(random.integers(images)),
            "bbox": [*start.tolist(), *size.round(2).tolist()],
            "category_id": 1 + int(CLASSES * random.random() ** 3),
            "id": number,
        }


def _generate(folder: Path, images: int, objects: int) -> None:
    (folder / "train2017").mkdir(parents=True)
    (folder / "annotations").mkdir()
    random, listed = np.random.default_rng(1), []
    for number in range(images):
        pixels = random.integers(0, 256, (HEIGHT // 8, WIDTH // 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        (folder / "train2017" / f"{number:012d}.jpg").write_bytes(simplejpeg.encode_jpeg(pixels, 75))
        listed.append({"file_name": f"{number:012d}.jpg", "height": HEIGHT, "width": WIDTH, "id": number})
    categories = [{"id": number, "name": f"class{number}"} for number in range(1, CLASSES + 1)]
    with open(folder / FILE, "w") as file:
        file.write(f'{{"images":{json.dumps(listed)},"annotations":[')
        for item in _objects(images, objects):
            file.write("," * bool(item["id"]) + json.dumps(item, separators=(",", ":")))
        file.write(f'],"categories":{json.dumps(categories)}}}')


def _source(images: int, objects: int) -> Path:
    folder = harness.CACHE / "inputs" / f"coco-{objects}"
    if not folder.exists():
        shutil.rmtree(partial := folder.with_name(f"{folder.name}.partial"), ignore_errors=True)
        _generate(partial, images, objects)
        partial.rename(folder)
    return folder


def _toggle_one_crowd(path: Path) -> None:
    with open(path, "r+b") as file:
        start = file.seek(path.stat().st_size // 2)
        at = (block := file.read(2**16)).index(b'"iscrowd":') + len(b'"iscrowd":')
        file.seek(start + at)
        file.write(b"1" if block[at : at + 1] == b"0" else b"0")


def _rows(source: Path, images: int, objects: int, flags: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    with harness.scratch() as folder:
        for step, decoded in (("First build", images), ("After editing one object", 0)):
            if not decoded:
                _toggle_one_crowd(source / FILE)
            run = harness.measure(harness.build(source, folder / "output", *flags))
            records = shardwright.Dataset.open(folder / "output").records("train", lambda r: len(r["boxes"]))
            harness.require((len(records), sum(records)) == (images, objects), "images or objects are missing")
            harness.require(run.result["decoded"] == decoded, f"{run.result['decoded']:,} images were decoded")
            name = " ".join([step, *(f"`{flag}`" for flag in flags)])
            yield name, f"{decoded:,}", harness.timing([run]), harness.megabytes(run.memory)


def main() -> None:
    flags = {"boxes": (), "instance-masks": ("--instance-masks",)}
    arguments = harness.arguments(__doc__, flags)
    images, objects = IMAGES // arguments.shrink, OBJECTS // arguments.shrink
    source = _source(images, objects)
    harness.table(
        f"{objects:,} objects on {images:,} images, in {harness.megabytes((source / FILE).stat().st_size)} of JSON",
        ("Build", "Images decoded", "Time", "Memory"),
        (row for name in arguments.rows for row in _rows(source, images, objects, flags[name])),
    )


if __name__ == "__main__":
    main()
