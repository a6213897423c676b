"""Prints the rate of Grain, on ArrayRecord with Pillow: with_grain.py FOLDER train|centre BATCH STEPS WORKERS."""

import io
import math
import sys
import tempfile
from pathlib import Path

import grain
import numpy as np
from absl import flags
from array_record.python.array_record_module import ArrayRecordWriter
from pace import rate
from PIL import Image


def train(record: bytes, random: np.random.Generator) -> tuple[np.ndarray, int]:
    image = Image.open(io.BytesIO(record[1:])).convert("RGB")
    width = height = math.inf
    while width > image.width or height > image.height:
        area, ratio = random.uniform(0.08, 1) * image.width * image.height, (4 / 3) ** random.uniform(-1, 1)
        width, height = math.sqrt(area * ratio), math.sqrt(area / ratio)
    left, top = random.random() * (image.width - width), random.random() * (image.height - height)
    box = (left, top, min(left + width, image.width), min(top + height, image.height))
    image = image.resize((224, 224), Image.Resampling.BILINEAR, box)
    return np.asarray(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else image), record[0]


def centre(record: bytes, _: np.random.Generator) -> tuple[np.ndarray, int]:
    image = Image.open(io.BytesIO(record[1:])).convert("RGB")
    side = min(image.size) * 224 / 256
    left, top = (image.width - side) / 2, (image.height - side) / 2
    return np.asarray(
        image.resize((224, 224), Image.Resampling.BILINEAR, (left, top, left + side, top + side))
    ), record[0]


def write(folder: Path, path: str) -> None:
    """A record is a byte for the label, and then the file."""
    writer = ArrayRecordWriter(path, "group_size:1,uncompressed")
    for label, members in enumerate(sorted(folder.iterdir())):
        for file in sorted(members.iterdir()):
            writer.write(bytes([label]) + file.read_bytes())
    writer.close()


if __name__ == "__main__":
    flags.FLAGS.mark_as_parsed()
    folder, work, (batch, steps, workers) = sys.argv[1], sys.argv[2], map(int, sys.argv[3:])
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(folder), path := f"{scratch}/photos.array_record")
        batches = (
            grain.MapDataset.source(grain.sources.ArrayRecordDataSource(path))
            .seed(0)
            .shuffle()
            .repeat()
            .random_map({"train": train, "centre": centre}[work])
            .to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
            .batch(batch)
            .mp_prefetch(grain.MultiprocessingOptions(num_workers=workers))
            .map(lambda pair: (pair[0] * np.float32(1 / 255), pair[1]))
        )
        print(rate(batches, batch, steps))
