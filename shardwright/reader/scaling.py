"""The mean and deviation by which a version's images are standardised."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.errors import ShardwrightError
from shardwright.format import rows
from shardwright.format.splits import KNOWN_SPLITS, TRAIN
from shardwright.format.version import Splits, Version
from shardwright.reader import index
from shardwright.reader.arguments import split_names

Moments = tuple[list[float], list[float]]  # the mean and the deviation of each channel

_VALIDATION = "validation"


def splits_for(version: Version, read: Splits, trains: bool) -> list[str]:
    """The splits whose figures scale="dataset" stands for, when these are read. `trains` is false if that is unknown.

    Without a train split, the two loads of a round of cross-validation must agree on figures that leave the evaluated
    fold out. Each knows only what it reads, which is enough where that is one fold, or all folds but one.
    """
    splits = version.manifest.splits
    if TRAIN in splits:
        return [TRAIN]
    folds = [name for name in splits if name not in KNOWN_SPLITS]
    if not folds:
        return [_VALIDATION] if _VALIDATION in splits else list(splits)
    names = split_names(version, read)
    inside, outside = [name for name in folds if name in names], [name for name in folds if name not in names]
    if not inside or not outside:
        return folds
    if len(inside) > 1 and len(outside) == 1:
        return inside
    if len(inside) == 1 and len(outside) > 1 and not trains:
        return outside
    raise ShardwrightError(
        f"scale='dataset' cannot tell which of {', '.join(folds)} the model is trained on, and its figures must come "
        "from those alone. Name them, for training and evaluation alike, as in "
        f"scale=Dataset.open(path).scaling({inside if trains or len(inside) > 1 else outside!r})."
    )


def moments(version: Version, split: Splits) -> Moments | None:
    """Over all pixels of these splits' records, or None where a value is not finite.

    A constant channel gets the deviation 1, so that standardising makes it 0.
    """
    manifest, names = version.manifest, split_names(version, split)
    mean, std = manifest.mean, manifest.std
    if names != [TRAIN]:
        mean, std = _from_index(version, names) or (None, None)
    if mean is None or std is None:
        return None
    return list(mean), [value or 1.0 for value in std]


def _from_index(version: Version, splits: list[str]) -> Moments | None:
    pixels = 0
    sums = np.zeros((2, version.manifest.shape[2] or 3))  # of the values and of their squares, by channel
    for path in version.index_files():
        table = index.read_file(path, ["split", "copies", "height", "width", "sum", "sum_squares"])
        table = table.filter(pc.and_(pc.is_in(table["split"], pa.array(splits)), pc.greater(table["copies"], 0)))
        copies = rows.array(table["copies"]).astype(np.int64)
        pixels += int((copies * rows.array(table["height"]) * rows.array(table["width"])).sum())
        for total, name in zip(sums, ("sum", "sum_squares"), strict=True):
            values = rows.array(pc.list_flatten(table[name])).reshape(len(table), len(total)) * copies[:, None]
            if not np.isfinite(values).all():
                return None
            total += [math.fsum(channel) for channel in values.T]
    mean, squares = sums / pixels
    white = np.iinfo(version.manifest.dtype).max if version.manifest.dtype in ("uint8", "uint16") else 1
    return (mean / white).tolist(), (np.sqrt(np.maximum(squares - mean**2, 0)) / white).tolist()
