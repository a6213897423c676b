"""Keeping a large source out of the graph, which would hold it once for each step that reads.

A source of containers lists them all, at about 100 bytes each, and a runner takes a graph of 10 MB at most.
"""

import functools
import hashlib
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.labels.annotation import Annotation
from shardwright.sources.base import Block, Content, Source, Unread
from shardwright.stages.run.output import Output

INLINE_BYTES = 2**16


@dataclass(frozen=True)
class Stored:
    """A value in a staging file. Calling it gives the value."""

    path: str
    digest: str

    def __call__(self) -> Any:
        (found,) = storage.read_many([self.path])
        # Unpickling runs code, so the file must be the very one that the graph names.
        if found is None or hashlib.sha256(found[0]).hexdigest() != self.digest:
            raise BuildFailure(
                f"{self.path}, which lists the source, was removed or damaged. Build again, with a new graph."
            )
        return pickle.loads(found[0])


def store_bytes(data: bytes, output: Output) -> Stored:
    digest = hashlib.sha256(data).hexdigest()
    storage.write(path := storage.join(output.staging_folder, f"{digest}.bin"), data, durable=False)
    return Stored(path, digest)


def store(value: object, output: Output) -> Stored:
    return store_bytes(pickle.dumps(value), output)


@functools.lru_cache(maxsize=1)
def _load(stored: Stored) -> Source:
    source: Source = stored()
    return source


class _StoredSource(Source):
    """Lists and reads as the source in a staging file does, which each process loads once."""

    def __init__(self, stored: Stored, source: Source) -> None:
        self._stored, self.access = stored, source.access

    def parts(self) -> Iterator[Any]:
        return _load(self._stored).parts()

    def scan(self, part: Any) -> Iterator[pa.Table]:
        return _load(self._stored).scan(part)

    def read(self, references: pa.Table) -> Iterator[Content | Unread]:
        return _load(self._stored).read(references)

    def read_blocks(self, references: pa.Table) -> Iterator[Block]:
        return _load(self._stored).read_blocks(references)

    def annotations(self, descriptions: Sequence[bytes]) -> Iterator[Annotation | Unread]:
        return _load(self._stored).annotations(descriptions)


def for_workers(source: Source, output: Output) -> Source:
    """The source itself if it is small, or if this is a dry run, which writes nothing."""
    if output.dry_run or len(data := pickle.dumps(source)) <= INLINE_BYTES:
        return source
    return _StoredSource(store_bytes(data, output), source)
