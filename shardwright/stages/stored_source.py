"""Keeping a large source out of the graph, which would hold it once for each step that reads.

A source of containers lists them all, at about 100 bytes each, and a runner takes a graph of 10 MB at most.
"""

import functools
import hashlib
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from shardwright import storage
from shardwright.errors import BuildFailure
from shardwright.sources.base import Content, Source, Unread
from shardwright.stages.output import Output
from shardwright.tasks.annotation import Annotation

INLINE_BYTES = 2**16


@functools.lru_cache(maxsize=1)
def _load(path: str, digest: str) -> Source:
    (found,) = storage.read_many([path])
    # Unpickling runs code, so the file must be the very one that the graph names.
    if found is None or hashlib.sha256(found[0]).hexdigest() != digest:
        raise BuildFailure(f"{path}, which lists the source, was removed or damaged. Build again, with a new graph.")
    source: Source = pickle.loads(found[0])
    return source


class _Stored(Source):
    """Lists and reads as the source in a staging file does, which each process loads once."""

    def __init__(self, path: str, digest: str, remote_files: bool) -> None:
        self._file, self.remote_files = (path, digest), remote_files

    def parts(self) -> Iterator[Any]:
        return _load(*self._file).parts()

    def prefixes(self) -> Iterator[Any]:
        return _load(*self._file).prefixes()

    def parts_under(self, prefix: Any) -> Iterator[Any]:
        return _load(*self._file).parts_under(prefix)

    def scan(self, part: Any) -> Iterator[pa.Table]:
        return _load(*self._file).scan(part)

    def read(self, references: pa.Table) -> Iterator[Content | Unread]:
        return _load(*self._file).read(references)

    def annotations(self, descriptions: Sequence[bytes]) -> Iterator[Annotation | Unread]:
        return _load(*self._file).annotations(descriptions)


def for_workers(source: Source, output: Output) -> Source:
    """The source itself if it is small, or if this is a dry run, which writes nothing."""
    if output.dry_run or len(data := pickle.dumps(source)) <= INLINE_BYTES:
        return source
    digest = hashlib.sha256(data).hexdigest()
    storage.write(path := storage.join(output.staging_folder, f"{digest}.bin"), data, durable=False)
    return _Stored(path, digest, source.remote_files)
