"""All of a build's randomness: hashes of (seed, purpose, key), the same on every machine and in any order.

Changing anything here changes the order of every dataset, and the splits of every fresh one.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]


def of_text(texts: pa.Array | pa.ChunkedArray | Iterable[str | None]) -> Hashes:
    """A hash of each text. Null counts as empty."""
    if isinstance(texts, pa.Array | pa.ChunkedArray):
        encoded = texts.cast(pa.binary()).fill_null(b"").to_numpy(zero_copy_only=False).tolist()
    else:
        encoded = [(text or "").encode() for text in texts]
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64, len(encoded))


def of_keys(table: pa.Table) -> Hashes:
    """`of_text` of each row's key. From Prepare on, rows carry it in the column `key_hash`."""
    if "key_hash" in table.column_names and not table["key_hash"].null_count:
        return np.asarray(table["key_hash"].to_numpy())
    return of_text(table["key"])


def as_column(digests: Iterable[bytes]) -> pa.Array:
    """Of 16-byte digests."""
    data = b"".join(digests)
    return pa.Array.from_buffers(pa.binary(16), len(data) // 16, [None, pa.py_buffer(data)])


def digests_of(values: Iterable[bytes]) -> pa.Array:
    """A column with the XXH3-128 of each."""
    return as_column(map(xxhash.xxh3_128_digest, values))


def of_digests(digests: pa.Array | pa.ChunkedArray) -> Hashes:
    """The first half of each 16-byte digest. Null counts as zero."""
    filled = digests.fill_null(pa.scalar(bytes(16), digests.type))
    whole = filled.combine_chunks() if isinstance(filled, pa.ChunkedArray) else filled
    if not len(whole):
        return np.zeros(0, np.uint64)
    return np.frombuffer(whole.buffers()[1], "<u8", 2 * len(whole), 16 * whole.offset)[::2].copy()


def mix(hashes: Hashes) -> Hashes:
    """SplitMix64's finaliser: a permutation under which neighbours end up unrelated."""
    hashes = (hashes ^ (hashes >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ (hashes >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return hashes ^ (hashes >> np.uint64(31))


def keyed(hashes: Hashes, seed: int, purpose: str) -> Hashes:
    """The hashes anew, unrelated to those of any other seed or purpose."""
    return mix(hashes ^ np.uint64(xxhash.xxh3_64_intdigest(f"{seed}/{purpose}".encode())))


def fraction(hashes: Hashes) -> NDArray[np.float64]:
    """Each hash as a number in [0, 1)."""
    return (hashes >> np.uint64(11)).astype(np.float64) / 2.0**53


def part_of(hashes: Hashes, parts: int) -> NDArray[np.int64]:
    """Which of `parts` equal ranges each hash lies in. Lower parts hold lower hashes."""
    return (((hashes >> np.uint64(32)) * np.uint64(parts)) >> np.uint64(32)).astype(np.int64)
