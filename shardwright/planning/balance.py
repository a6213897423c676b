"""How many records each train class gets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.errors import ShardwrightError
from shardwright.format.manifest import Anomaly
from shardwright.options.plan import BalanceOptions

MANY_REPEATS = 5
# Every record is planned, in a dry run too, so balancing may make this many, or that many for each image if it is more.
MAX_RECORDS = 10_000_000
MAX_GROWTH = 100


def is_asked_for(options: BalanceOptions) -> bool:
    return options.balance != "none" or options.max_per_class is not None


def check_records(records: int, images: int, options: BalanceOptions) -> None:
    if records > max(MAX_RECORDS, MAX_GROWTH * images):
        raise ShardwrightError(
            f"--balance {options.balance} would make at least {records:,} records of {images:,} images. The limit is "
            f"{MAX_RECORDS:,} records, or {MAX_GROWTH} times the images if that is more. Give a lower --balance N or "
            "--max-per-class, or sample even batches in training with load_balanced."
        )


def targets(images: NDArray[Any], options: BalanceOptions) -> NDArray[np.int64]:
    """Records by class, from images by class. An empty class stays empty."""
    present = images[images > 0]
    if options.balance == "none" or not len(present):
        wanted = images
    elif options.balance == "undersample":
        wanted = present.min()
    elif options.balance == "oversample":
        wanted = present.max()
    else:
        wanted = np.array(options.balance)
    if options.max_per_class is not None:
        wanted = np.minimum(wanted, options.max_per_class)
    records = np.where(images > 0, wanted, 0).astype(np.int64)
    check_records(int(records.sum()), int(images.sum()), options)
    return records


def copies(rank: NDArray[Any], images: NDArray[Any], records: NDArray[Any]) -> NDArray[np.int64]:
    """How often a class's image of this rank is written: the records are dealt round the images in turn."""
    dealt: NDArray[np.int64] = records // images + (rank < records % images)
    return dealt


def warnings(images: NDArray[Any], records: NDArray[Any], names: list[str]) -> list[Anomaly]:
    found = []
    dropped, total = int(np.maximum(images - records, 0).sum()), int(images.sum())
    if 2 * dropped > total:
        least = min(np.flatnonzero(images), key=lambda label: images[label])
        message = (
            f"Balancing discards {dropped:,} of {total:,} train images ({dropped / total:.0%}). The smallest class, "
            f"{names[least]!r}, has {images[least]:,}. To keep more, try --balance oversample, --balance N, "
            "--min-per-class, or class weights."
        )
        found.append(Anomaly(kind="balance", severity="warning", message=message, count=dropped))
    repeats = records / np.maximum(images, 1)
    if many := int((repeats > MANY_REPEATS).sum()):
        worst = int(repeats.argmax())
        message = (
            f"Balancing repeats the {images[worst]:,} train images of {names[worst]!r} {repeats[worst]:,.0f} "
            "times, which invites overfitting. Try a lower --balance N, --min-per-class, or class weights."
        )
        found.append(Anomaly(kind="balance", severity="warning", message=message, count=many))
    return found
