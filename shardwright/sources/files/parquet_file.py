"""Opening a Parquet file, whether it holds images or labels."""

import contextlib
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.sources.files.blobs import Blob


class _WatchedStream:
    """Arrow reports bad pages as OSError, so the store's own failures have to be told apart."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.failure: Exception | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def read(self, size: int = -1) -> bytes:
        try:
            return self._stream.read(size)
        except Exception as error:
            self.failure = error
            raise


@contextlib.contextmanager
def open_parquet(blob: Blob) -> Iterator[pq.ParquetFile]:
    if blob.head(4) != b"PAR1":
        raise blob.mislabelled("a Parquet file")
    with blob.open() as stream:
        watched = _WatchedStream(stream)
        try:
            yield pq.ParquetFile(watched, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise watched.failure or blob.damaged(" ".join(str(error).split()).rstrip(".")) from None


def feature_kind(kind: pa.DataType) -> str | None:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if (pa.types.is_integer(kind) and kind != pa.uint64()) or pa.types.is_boolean(kind):
        return "int64"
    if pa.types.is_floating(kind):
        return "float32"
    return None if pa.types.is_nested(kind) or is_binary(kind) else "string"


def is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def innermost(kind: pa.DataType) -> pa.DataType:
    """What a list, or a list of lists, is made of. Any other type is its own."""
    stored = getattr(kind, "storage_type", kind)
    lists = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return innermost(stored.value_type) if isinstance(stored, lists) else kind
