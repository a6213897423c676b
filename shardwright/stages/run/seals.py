"""A run's seal: all that it was given. A later build that is given the same has nothing to plan.

It is the file runs/<id>/seal.json. A run leaves one only if running it again could not end otherwise.
"""

import contextlib
from collections.abc import Iterable

import pyarrow as pa
import xxhash
from pydantic import Field

from shardwright import storage
from shardwright.format.document import Document
from shardwright.format.manifest import MANIFEST, Anomaly, Manifest
from shardwright.history.versions import contents

FILE = "seal.json"
MOST_CHUNKS = 2**17  # about 16 million files

Listing = bytes | None  # 8 bytes for each chunk that Scan gave, in any order. None if there are too many


class Seal(Document):
    settings: str  # digest of all but the listing
    version: str  # the id of the one that holds the result
    release: int  # and its number
    files: str  # from `of_version`, when it was known to be whole
    anomalies: list[Anomaly] | None  # that the next run would give. None for those of the version
    listing: str = Field(pattern="^([0-9a-f]{16})*$")  # in hexadecimal. A source that is `self_contained` needs none

    def chunks(self) -> set[bytes]:
        return {bytes.fromhex(self.listing[at : at + 16]) for at in range(0, len(self.listing), 16)}


def of_chunk(references: pa.Table) -> bytes:
    """Of all that Scan says about these inputs: their stamps, labels and splits, and where their annotations lie."""
    return xxhash.xxh3_64_digest(repr(references.to_pydict()).encode(errors="surrogatepass"))


def of_version(folder: str) -> str:
    """Of the stamps of a version's files."""
    found = contents(folder)
    stamps = [name in found and found[name].stamp for name in (MANIFEST, *Manifest.read(folder).files())]
    return xxhash.xxh3_128_hexdigest(repr(stamps).encode())


def merge(parts: Iterable[Listing]) -> Listing:
    merged = b""
    for part in parts:
        if part is None or len(merged) + len(part) > 8 * MOST_CHUNKS:
            return None
        merged += part
    return merged


def write(seal: Seal, run_folder: str) -> None:
    with contextlib.suppress(OSError):  # the run has succeeded, and without a seal the next only takes longer
        storage.write(storage.join(run_folder, FILE), seal.model_dump_json().encode(), durable=False)


def read(run_folder: str) -> Seal | None:
    try:
        return Seal.model_validate_json(storage.read(storage.join(run_folder, FILE)))
    except (FileNotFoundError, ValueError):  # it is not flushed, so a power cut can garble it
        return None
