"""`Dataset.records` against torchvision's `ImageFolder`, under the same DataLoader and transforms. Prints Markdown.

It needs the environment of `make test-frameworks`.
"""

import argparse
import os
import statistics
import time
from typing import Any

import harness
import inputs
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import datasets, transforms
from torchvision.transforms import v2

import shardwright

BATCH = 64
ON_TENSORS = v2.Compose(
    [v2.ToImage(), v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, scale=True)]
)
ON_PILLOW = transforms.Compose(
    [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
)


def as_array(record: dict[str, Any]) -> tuple[Any, int]:
    return ON_TENSORS(record["data"]), record["label"]


def as_pillow(record: dict[str, Any]) -> tuple[Any, int]:
    return ON_PILLOW(Image.fromarray(record["data"])), record["label"]


KINDS = {"v2, on tensors": (as_array, ON_TENSORS), "v1, on Pillow images": (as_pillow, ON_PILLOW)}


def epoch(loader: DataLoader, count: int) -> float:
    started = time.perf_counter()
    seen = sum(len(labels) for _, labels in loader)
    harness.require(seen == count, f"an epoch had {seen} images, not {count}")
    return count / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=4000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    photos, workers = harness.warm(inputs.photos(arguments.images)), os.cpu_count() or 1
    with harness.scratch() as folder:
        shardwright.build(photos, folder / "out", encoding="original")
        data = shardwright.Dataset.open(folder / "out")
        batches = data.sampler(batch_size=BATCH, shuffle=True, epochs=1)
        table = []
        for kind, (to_pair, transform) in KINDS.items():
            loaders = (
                DataLoader(data.records(transform=to_pair), batch_sampler=batches, num_workers=workers),
                DataLoader(datasets.ImageFolder(photos, transform), BATCH, True, num_workers=workers),
            )
            runs = [[epoch(loader, data.counts["train"]) for loader in loaders] for _ in range(arguments.runs)]
            ours, theirs = map(statistics.median, zip(*runs, strict=True))
            verdict = harness.target("at least level", ours >= theirs)
            table.append([kind, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}×", verdict])
    harness.table(
        f"Images a second from {workers} workers: random resized crop and flip of {arguments.images:,} JPEGs",
        ["Transforms", "`Dataset.records`", "`ImageFolder`", "Ratio", "Target"],
        table,
    )


if __name__ == "__main__":
    main()
