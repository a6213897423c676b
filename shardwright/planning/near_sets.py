"""From pairs of near copies to sets of them.

An image's set is named by the lowest image within two steps of it. Copies of one original are all that close to each
other, while a long chain of look-alikes falls into many small sets. A pair whose images fall into different sets is
also a set of its own, so that no pair is lost.

Each function takes the pairs of the images that one partition owns, and its result goes to the neighbours' owners.
"""

import numpy as np
import pyarrow as pa

from shardwright.format import hashing, rows
from shardwright.planning.grouping import look_up, total_by


def image_hash(table: pa.Table) -> hashing.Hashes:
    return rows.array(table["image"])


def _lowest(pairs: pa.Table, column: str) -> hashing.Hashes:
    """For each pair, the lowest of its image and of all the values that this image has in `column`."""
    lowest = look_up(pairs["image"], total_by(pairs, ["image"], **{column: "min"}), "image")[column]
    return np.asarray(np.minimum(rows.array(lowest), image_hash(pairs)))


def _tell(pairs: pa.Table, told: hashing.Hashes) -> pa.Table:
    return rows.put(pairs.select(["partition_count"]), image=pairs["neighbour"], neighbour=pairs["image"], told=told)


def first_step(pairs: pa.Table) -> pa.Table:
    """Tells each neighbour the lowest image within one step."""
    pairs = total_by(pairs, ["image", "neighbour", "partition_count"])  # several buckets may have found a pair
    return _tell(pairs, _lowest(pairs, "neighbour"))


def second_step(pairs: pa.Table) -> pa.Table:
    """Tells the lowest image within two steps, which names the set, to each neighbour and to the image itself."""
    own = _lowest(pairs, "told")
    mine = rows.put(pairs.select(["partition_count", "image"]), neighbour=pairs["image"], told=own)
    return pa.concat_tables([_tell(pairs, own), total_by(mine, mine.column_names).select(mine.column_names)])


def own_sets(told: pa.Table) -> pa.Table:
    """From what `second_step` gives: each `image` that has a near copy, with its `set`."""
    own = told.filter(image_hash(told) == rows.array(told["neighbour"]))
    return rows.put(own.select(["image", "partition_count"]), set=own["told"])


def all_sets(told: pa.Table) -> pa.Table:
    """`own_sets`, and a further set for each pair that those part. `told` must hold all rows of its images."""
    own = own_sets(told).select(["image", "set"])
    parted = told.filter(rows.array(look_up(told["image"], own, "image")["set"]) != rows.array(told["told"]))
    pair = hashing.mix(image_hash(parted)) + hashing.mix(rows.array(parted["neighbour"]))
    return pa.concat_tables([own, pa.table({"image": parted["image"], "set": pair})])
