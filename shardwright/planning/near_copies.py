"""Finding the pairs of images that are resized or recompressed copies of each other, without trying all pairs.

This is multi-probe locality-sensitive hashing. The signs of a signature's values name its bucket. An image probes its
own bucket, and those that flipping its least certain signs would name. In each it is compared with a capped number of
the images whose own bucket that is: those nearest in brightness, because a copy keeps its brightness.

An image is named by the first half of its pixel hash, so identical images are one, and splits play no part.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.format import hashing, rows
from shardwright.format.rows import SIGNATURE_BYTES
from shardwright.images.measures import SIGNATURE_SCALE

Integers = NDArray[np.int64]

_NEEDED = ("pixel_hash", "signature", "amplitude", "sum", "height", "width", "dtype", "partition_count")
COLUMNS = (*_NEEDED, "fate", "copies")  # that `searchable` reads
_COLOUR = ("red", "green", "blue")  # columns: the means of the first three channels
_BITS = 20
_FLIPS = 3  # so at most 8 buckets an image
_UNSURE = 0.2 * SIGNATURE_SCALE  # a value this close to zero may have the other sign in a copy
_CAP = 32  # images compared in one bucket
_BLOCK = 2**14  # pairs compared at a time, which stay in the processor's cache
# Half-size JPEG copies of photos lie within about 0.07 of their originals, and other photos far beyond.
_MAX_DISTANCE = 0.11
_MAX_AMPLITUDE_CHANGE = 0.05
_MAX_COLOUR_CHANGE = 0.03  # of the full scale, in any channel


def signatures(table: pa.Table) -> NDArray[np.int8]:
    column = table["signature"].fill_null(pa.scalar(bytes(SIGNATURE_BYTES), table["signature"].type)).combine_chunks()
    values = np.frombuffer(column.buffers()[1], np.int8, len(column) * SIGNATURE_BYTES, column.offset * SIGNATURE_BYTES)
    return values.reshape(-1, SIGNATURE_BYTES)


def full_scales(table: pa.Table) -> NDArray[np.float64]:
    """What each row's pixel values are divided by, as for the manifest's mean."""
    at = rows.array(pc.index_in(table["dtype"], pa.array(["uint8", "uint16"])), 2)
    return np.asarray(np.array([255.0, 65535.0, 1.0])[at])


def searchable(table: pa.Table) -> pa.Table:
    """What the search needs of a partition's distinct images, among those that are usable or not yet planned.

    Flat images are left out: their signatures are only rounding noise, and would match at random.
    """
    usable = rows.in_play(table) | (rows.array(table["copies"], 0) > 0)
    usable |= rows.mask(pc.equal(table["fate"], "balanced_out"))
    table = rows.only(table.select(_NEEDED), usable).drop_null()
    if not len(table):
        return pa.table({})
    sums, scale = table["sum"].combine_chunks(), full_scales(table)
    offsets = rows.array(sums.offsets)
    channels = offsets[:-1, None] + np.minimum(np.arange(3), np.diff(offsets)[:, None] - 1)  # gray repeats its one
    divisor = scale * rows.array(table["height"]) * rows.array(table["width"])
    with np.errstate(over="ignore"):
        colour = (rows.array(sums.values)[channels] / divisor[:, None]).astype(np.float32)
    amplitude = (rows.array(table["amplitude"]) / scale).astype(np.float32)
    image = hashing.of_digests(table["pixel_hash"])
    at = _one_of_each(image)[1]
    at = at[amplitude[at] > 1e-3 * np.abs(colour[at]).max(axis=1)]
    narrow = table.select(["signature", "partition_count"])
    return rows.put(narrow, image=image, amplitude=amplitude, **dict(zip(_COLOUR, colour.T, strict=True))).take(at)


def _distinct(values: Integers) -> Integers:
    """`np.unique`, which by its hash table takes twenty times as long for a million integers."""
    values = np.sort(values)
    return values[np.diff(values, prepend=-1) > 0]


def _one_of_each(names: hashing.Hashes) -> tuple[hashing.Hashes, Integers]:
    """The distinct names in order, and a row of each. Any will do, which spares the stable sort of `np.unique`."""
    order = np.argsort(names)
    once = order[np.r_[True, np.diff(names[order]) > 0]]
    return names[once], once


def _least_certain(values: NDArray[np.int8]) -> NDArray[np.int16]:
    """From bits × rows, each row's _FLIPS lowest values of (certainty × 32 + bit), in rising order."""
    lowest = np.full((_FLIPS, values.shape[1]), np.iinfo(np.int16).max, np.int16)
    for bit, column in enumerate(values):
        passed_on = np.abs(column).astype(np.int16) * 32 + bit
        for kept in lowest:
            kept[:], passed_on = np.minimum(kept, passed_on), np.maximum(kept, passed_on)
    return lowest


def _probes(signed: NDArray[np.int8]) -> tuple[Integers, Integers]:
    """Pairs of a row and a bucket that it probes. The first pairs, one for each row, give the rows' own buckets."""
    values = np.ascontiguousarray(signed[:, :_BITS].T)  # bits × rows, so that every step runs along the rows
    own = sum(((column > 0).astype(np.int32) << bit for bit, column in enumerate(values)), np.zeros(1, np.int32))
    members, bucket = np.arange(len(signed)), own.astype(np.int64)
    for least in _least_certain(values):
        flip = ((least >> 5 <= _UNSURE).astype(np.int32) << (least & 31))[members]
        unsure = np.flatnonzero(flip)
        members, bucket = np.r_[members, members[unsure]], np.r_[bucket, bucket[unsure] ^ flip[unsure]]
    return members, bucket


def _owner(bucket: Integers, parts: int) -> Integers:
    return hashing.part_of(hashing.mix(bucket.astype(np.uint64)), parts)


def to_buckets(images: pa.Table) -> pa.Table:
    """Each image once for every `destination` that owns a bucket which it probes."""
    if not len(images) or (parts := images["partition_count"][0].as_py()) == 1:
        return rows.put(images, destination=0)
    members, bucket = _probes(signatures(images))
    at, destination = np.divmod(_distinct(members * parts + _owner(bucket, parts)), parts)
    return rows.put(images.take(at), destination=destination)


class _Images:
    def __init__(self, table: pa.Table) -> None:
        self.signed, self.amplitude = signatures(table), rows.array(table["amplitude"])
        self.colour = np.stack([rows.array(table[name]) for name in _COLOUR])  # channels × rows
        self.reach = np.abs(self.colour).max(axis=0, initial=1)

    def match(self, a: Integers, b: Integers) -> NDArray[np.bool_]:
        """For each pair of rows, whether they are near copies."""
        close = np.zeros(len(a), bool)
        for start in range(0, len(a), _BLOCK):
            close[start + self._matching(a[start : start + _BLOCK], b[start : start + _BLOCK])] = True
        return close

    def _matching(self, a: Integers, b: Integers) -> NDArray[np.intp]:
        """The cheapest test comes first."""
        one, other = self.amplitude.take(a), self.amplitude.take(b)
        at = np.flatnonzero((np.abs(one - other) <= _MAX_AMPLITUDE_CHANGE * np.maximum(one, other)) & (a != b))
        steps = self.signed.take(a[at], axis=0).astype(np.float32)
        steps -= self.signed.take(b[at], axis=0).astype(np.float32)
        at = at[np.einsum("ij,ij->i", steps, steps) <= SIGNATURE_BYTES * (_MAX_DISTANCE * SIGNATURE_SCALE) ** 2]
        a, b = a[at], b[at]
        change = np.abs(self.colour.take(a, axis=1) - self.colour.take(b, axis=1)).max(axis=0)
        return np.asarray(at[change <= _MAX_COLOUR_CHANGE * np.maximum(self.reach[a], self.reach[b])])

    def brightness_ranks(self) -> Integers:
        """Equally bright rows keep their order. One sort of integers is five times as fast as a stable `argsort`."""
        bits = (self.colour.sum(axis=0) + np.float32(0)).view(np.int32).astype(np.int64)
        rising = bits ^ (bits >> 31 & 0x7FFFFFFF)  # a negative float's bits run the other way
        ranks = np.empty(len(bits), np.int64)
        ranks[np.sort(rising << 32 | np.arange(len(bits))) & 0xFFFFFFFF] = np.arange(len(bits))
        return ranks


def pairs(table: pa.Table) -> pa.Table:
    """The near copies in the buckets that one partition owns: each `image` with its `neighbour`, both ways round."""
    part, parts = table["partition"][0].as_py(), table["partition_count"][0].as_py()
    names, once = _one_of_each(rows.array(table["image"]))  # several partitions may have sent one
    images = _Images(table.take(once))
    at, bucket = _probes(images.signed)
    brightness_rank = images.brightness_ranks()
    order = np.flatnonzero(_owner(bucket, parts) == part)
    order = order[np.argsort(bucket[order] * len(names) + brightness_rank[at[order]])]
    at, bucket, is_own = at[order], bucket[order], order < len(names)
    starts = np.flatnonzero(np.diff(bucket, prepend=-1))
    sizes = np.diff(starts, append=len(at))

    # Everything in a bucket is also compared with the bucket's lowest image. That joins a set of copies which is
    # larger than the cap, and spares the pairs among them, so a thousand frames of one scene make a thousand pairs.
    hub = np.repeat(np.minimum.reduceat(at, starts), sizes)
    at_hub = images.match(at, hub)
    found: list[NDArray[Any]] = [hub[at_hub] * len(names) + at[at_hub]]
    at_hub |= at == hub

    own, before = np.flatnonzero(is_own), np.r_[0, np.cumsum(is_own)]
    first, last = np.repeat(before[starts], sizes), np.repeat(before[starts + sizes], sizes)
    first = np.clip(before[:-1] - _CAP // 2, first, np.maximum(first, last - _CAP))
    probing = np.arange(len(at))
    for offset in range(_CAP):
        inside = first + offset < last
        probing, first, last = probing[inside], first[inside], last[inside]
        if not len(probing):
            break
        probed = own[first + offset]
        apart = ~(at_hub[probing] & at_hub[probed])
        a, b = at[probing[apart]], at[probed[apart]]
        close = images.match(a, b)
        found.append(_distinct(np.minimum(a, b)[close] * len(names) + np.maximum(a, b)[close]))
    low, high = (names[side] for side in np.divmod(_distinct(np.concatenate(found)), len(names)))
    return rows.put(pa.table({"image": np.r_[low, high], "neighbour": np.r_[high, low]}), partition_count=parts)
