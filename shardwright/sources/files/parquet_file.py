"""Opening a Parquet file, whether it holds images or labels."""

import contextlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.sources.files import parquet_footer
from shardwright.sources.files.blobs import Blob, WatchedStream
from shardwright.sources.limits import MAX_FOOTER_BYTES, MAX_SCHEMA_DEPTH

_MAGIC = b"PAR1"
_TAIL = 8  # bytes: the footer's length, and the magic


class ParquetFile(pq.ParquetFile):
    """One whose footer was checked before Arrow saw it. Never ask its `metadata` for a column: see parquet_footer."""

    def __init__(self, stream: Any, blob: Blob) -> None:
        self._blob, end = blob, blob.length() - _TAIL
        stream.seek(max(end, 0))
        tail = stream.read(_TAIL)
        if (size := int.from_bytes(tail[:4], "little")) > end or tail[4:] != _MAGIC:
            raise blob.damaged("it has no footer, or an encrypted one")
        if size > MAX_FOOTER_BYTES:
            raise blob.error(f"has {size:,} bytes of metadata, and the limit is {MAX_FOOTER_BYTES:,}.")
        stream.seek(end - size)
        self._footer = stream.read(size)
        try:
            depth = parquet_footer.schema_depth(self._footer)
        except ValueError as error:
            raise blob.damaged(str(error)) from None
        if depth > MAX_SCHEMA_DEPTH:
            raise blob.error(f"has columns that are nested {depth:,} deep, and the limit is {MAX_SCHEMA_DEPTH}.")
        metadata = pq.read_metadata(pa.BufferReader(_MAGIC + self._footer + tail))
        super().__init__(
            stream, metadata=metadata, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
        )

    def groups_with_nulls(self, path: str) -> set[int]:
        """The row groups in which the column of this path may have a null. None of them, if there is no such column."""
        columns = [at for at in range(len(self.schema)) if self.schema.column(at).path == path]
        try:
            counts = [parquet_footer.null_counts(self._footer, at) for at in columns]
        except ValueError as error:
            raise self._blob.damaged(str(error)) from None
        return {group for own in counts for group, count in enumerate(own) if count != 0}


@contextlib.contextmanager
def open_parquet(blob: Blob) -> Iterator[ParquetFile]:
    if blob.head(4) != _MAGIC:
        raise blob.mislabelled("a Parquet file")
    with blob.open() as stream:
        watched = WatchedStream(stream)
        try:
            yield ParquetFile(watched, blob)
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
