"""UngradedAnomaly held-out images that are resized or recompressed copies of train images, without trying all pairs.

This is multi-probe locality-sensitive hashing. The signs of a signature's values name its bucket. A held-out image
probes its own bucket, and those that flipping its least certain signs would name. In each it is compared with a capped
number of train images: those nearest in brightness, because a copy keeps its brightness.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwright.format import rows
from shardwright.format.rows import SIGNATURE_BYTES
from shardwright.images.measures import SIGNATURE_SCALE

Integers = NDArray[np.int64]

COLOUR = ("red", "green", "blue")  # columns: the means of the first three channels

_BITS = 20
_FLIPS = 3  # so at most 8 buckets an image
_UNSURE = 0.2 * SIGNATURE_SCALE  # a value this close to zero may have the other sign in a copy
_CAP = 32  # train images compared in one bucket
_NONE = np.iinfo(np.int64).max
# Half-size JPEG copies of photos lie within about 0.07 of their originals, and other photos far beyond.
_MAX_DISTANCE = 0.11
_MAX_AMPLITUDE_CHANGE = 0.05
_MAX_COLOUR_CHANGE = 0.03  # of the full scale, in any channel


def signatures(table: pa.Table) -> NDArray[np.int8]:
    column = table["signature"].fill_null(pa.scalar(bytes(SIGNATURE_BYTES), table["signature"].type)).combine_chunks()
    values = np.frombuffer(column.buffers()[1], np.int8, len(column) * SIGNATURE_BYTES, column.offset * SIGNATURE_BYTES)
    return values.reshape(-1, SIGNATURE_BYTES)


def has_pattern(amplitude: NDArray[np.float32], colour: NDArray[np.float32]) -> NDArray[np.bool_]:
    """False for flat images, whose signatures are only rounding noise and would match at random."""
    return np.asarray(amplitude > 1e-3 * np.abs(colour).max(axis=1))


def buckets(signed: NDArray[np.int8], held_out: NDArray[np.bool_]) -> tuple[Integers, Integers]:
    """Pairs of a row and a bucket: one for a train image, and one for each bucket that a held-out image probes."""
    values = signed[:, :_BITS]
    members, bucket = np.arange(len(values)), (values > 0) @ (1 << np.arange(_BITS))
    certainty = np.abs(values[held_out])
    bits = np.argsort(certainty, axis=1, kind="stable")[:, :_FLIPS]
    flips = np.zeros((len(values), _FLIPS), np.int64)
    flips[held_out] = (np.take_along_axis(certainty, bits, axis=1) <= _UNSURE) << bits
    for flip in flips.T:
        unsure = flip[members] > 0
        members, bucket = np.r_[members, members[unsure]], np.r_[bucket, bucket[unsure] ^ flip[members[unsure]]]
    order = np.argsort(members, kind="stable")
    return members[order], bucket[order]


def matches(
    table: pa.Table, at: Integers, bucket: Integers, held_out: NDArray[np.bool_], same: Integers
) -> tuple[Integers, Integers]:
    """The rows of near copies, and of each one's closest original. Identical images, with equal `same`, don't count."""
    is_query = held_out[at]
    if is_query.all() or not is_query.any():
        return at[:0], at[:0]
    colour = np.stack([rows.array(table[name]) for name in COLOUR], 1)
    amplitude, signed = rows.array(table["amplitude"]), signatures(table)
    order = np.lexsort((colour[at].sum(axis=1), bucket))
    at, bucket, is_query = at[order], bucket[order], is_query[order]
    train, train_buckets = at[~is_query], bucket[~is_query]
    queries, probed, position = at[is_query], bucket[is_query], np.cumsum(~is_query)[is_query]
    first, last = train_buckets.searchsorted(probed), train_buckets.searchsorted(probed, "right")
    first = np.clip(position - _CAP // 2, first, np.maximum(first, last - _CAP))
    best = np.full(len(table), _NONE)  # each row's closest match, as distance * len(table) + row
    for offset in range(_CAP):
        inside = first + offset < last
        queries, first, last = queries[inside], first[inside], last[inside]
        a, b = queries, train[first + offset]
        close = (np.abs(amplitude[a] - amplitude[b]) <= _MAX_AMPLITUDE_CHANGE * amplitude[b]) & (same[a] != same[b])
        a, b = a[close], b[close]
        steps = signed[a].astype(np.float32) - signed[b]
        squared = np.einsum("ij,ij->i", steps, steps).astype(np.int64)
        close = squared <= SIGNATURE_BYTES * (_MAX_DISTANCE * SIGNATURE_SCALE) ** 2
        a, b, squared = a[close], b[close], squared[close]
        close = np.abs(colour[a] - colour[b]).max(axis=1) <= _MAX_COLOUR_CHANGE * np.abs(colour[b]).max(1, initial=1)
        np.minimum.at(best, a[close], squared[close] * len(table) + b[close])
    copies = np.flatnonzero(best < _NONE)
    return copies, best[copies] % len(table)
