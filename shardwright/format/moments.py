"""The mean and deviation by which a version's images are standardised."""

import math

import numpy as np

from shardwright.errors import ShardwrightError
from shardwright.format.splits import KNOWN_SPLITS, TRAIN
from shardwright.format.version import Version

Moments = tuple[list[float], list[float]]  # the mean and the deviation of each channel


def moments(version: Version) -> Moments | None:
    """The train split's, or without one those of the splits that are not held out, such as folds.

    They do not depend on which splits are read, so training and evaluation are scaled alike. None where a value is not
    finite.
    """
    manifest = version.manifest
    if TRAIN in manifest.splits:
        return None if manifest.mean is None or manifest.std is None else (manifest.mean, manifest.std)
    return _from_index(version, [name for name in manifest.splits if name not in KNOWN_SPLITS] or list(manifest.splits))


def _from_index(version: Version, splits: list[str]) -> Moments | None:
    import pyarrow as pa  # here, since opening a dataset needs no Arrow
    import pyarrow.compute as pc

    from shardwright.format import rows

    pixels, sums = 0, np.zeros((2, version.manifest.shape[2] or 3))
    for path in version.index_files():
        try:
            table = rows.read_parquet(path, ["split", "copies", "height", "width", "sum", "sum_squares"])
        except (FileNotFoundError, ValueError) as error:
            raise ShardwrightError(f"{error}. Restore it, or roll back to an earlier version.") from error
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
