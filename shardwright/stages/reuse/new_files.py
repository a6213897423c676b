"""Fetching a new image from a bucket once, whether it is a file or lies in a container or an archive.

A rebuild hashes an image that it does not know by key and stamp, in case it has only moved, and decodes it later if it
has not. That costs a second request. So the worker that hashes is told the first four bytes of each content hash that
has a payload, and decodes at once what is not among them. A chance match only costs the second request.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwright import storage
from shardwright.format import hashing, rows
from shardwright.sources.base import Content, Unread
from shardwright.stages.prepare.chunking import to_decode
from shardwright.stages.prepare.preparer import Preparer
from shardwright.stages.prepare.staging import stage
from shardwright.stages.run.previous import Previous

MOST_KNOWN = 25_000_000  # every worker holds four bytes for each
HELD_BYTES = 32 * 2**20


def applies(preparer: Preparer, previous: Previous) -> bool:
    return preparer.is_remote and not preparer.output.dry_run and previous.row_count() <= MOST_KNOWN


def _short(hashes: pa.Array | pa.ChunkedArray) -> NDArray[np.uint32]:
    return (hashing.of_digests(hashes) >> np.uint64(32)).astype(np.uint32)


def _path(preparer: Preparer) -> str:
    return storage.join(preparer.output.staging_folder, "0.bin")


def reusable(known: pa.Table, previous: Previous) -> pa.Table:
    """The short hashes of these earlier rows' payloads, each bound for the one worker that stores them."""
    hashes = known["content_hash"].filter(rows.mask(known["same_preparation"]) & previous.reuses_payloads)
    return rows.put(pa.table({"short": _short(hashes.drop_null())}), destination=0)


def store(reusable: pa.Table, preparer: Preparer) -> int:
    short = np.unique(rows.array(reusable["short"]))
    storage.write(_path(preparer), short.astype("<u4").tobytes(), durable=False)
    return len(short)


@functools.lru_cache(maxsize=1)
def _stored(path: str) -> NDArray[np.uint32]:
    (found,) = storage.read_many([path])
    return np.frombuffer(found[0] if found else b"", "<u4")  # there is no file if nothing can be reused


def batches(contents: Iterable[Content | Unread]) -> Iterator[list[Content | Unread]]:
    """As many contents at a time as a worker may hold between hashing and decoding them."""
    batch: list[Content | Unread] = []
    held = 0
    for content in contents:
        batch.append(content)
        held += len(content) if isinstance(content, bytes) else getattr(content, "nbytes", 0)
        if held >= HELD_BYTES:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def decode(hashed: pa.Table, contents: list[Content | Unread], preparer: Preparer) -> pa.Table:
    """The rows of these contents, in which those that are certainly new have a payload and are no longer `pending`."""
    new, known = to_decode(hashed), _stored(_path(preparer))
    short = _short(hashed["seen_hash"].filter(new))
    new[new] = np.searchsorted(known, short) == np.searchsorted(known, short, side="right")
    staged = stage(hashed.filter(new), [itertools.compress(contents, new)], preparer)
    return pa.concat_tables([hashed.filter(~new), *(rows.put(part, pending=False) for part in staged)])
