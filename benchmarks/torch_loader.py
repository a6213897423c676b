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
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import shardwright

BATCH = 64
TRANSFORM = transforms.Compose(
    [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
)


def to_pair(record: dict[str, Any]) -> tuple[Any, int]:
    return TRANSFORM(Image.fromarray(record["data"])), record["label"]


def epoch(loader: DataLoader, count: int) -> tuple[float, float]:
    """Images a second, by the clock and by the CPU time of all processes."""
    started, used = time.perf_counter(), sum(os.times()[:4])
    seen = sum(len(labels) for _, labels in loader)
    harness.require(seen == count, f"an epoch had {seen} images, not {count}")
    return count / (time.perf_counter() - started), count / (sum(os.times()[:4]) - used)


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
        loaders = {
            "`Dataset.records`": DataLoader(
                data.records(transform=to_pair), batch_sampler=batches, num_workers=workers
            ),
            "`ImageFolder`": DataLoader(datasets.ImageFolder(photos, TRANSFORM), BATCH, True, num_workers=workers),
        }
        runs = [[epoch(loader, data.counts["train"]) for loader in loaders.values()] for _ in range(arguments.runs)]
    rates = [[statistics.median(run[i][clock] for run in runs) for clock in (0, 1)] for i in range(len(loaders))]
    harness.table(
        f"A DataLoader with {workers} workers: random resized crop and flip of {arguments.images:,} JPEGs",
        ["Source", "Images a second", "Images a CPU second"],
        [[name, *(f"{rate:,.0f}" for rate in pair)] for name, pair in zip(loaders, rates, strict=True)],
    )
    ratio = rates[0][0] / rates[1][0]
    print(f"{ratio:.2f}× ImageFolder.", harness.target("At least level", ratio >= 1))


if __name__ == "__main__":
    main()
