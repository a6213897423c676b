"""Reading a few inputs again, for a stage that wants to look at them and stores nothing."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from shardwright.format import rows
from shardwright.options.image import ImageOptions
from shardwright.sources.base import Content, Source, Unread
from shardwright.stages.prepare import fetching


class Originals(NamedTuple):
    source: Source | None  # None for WriteDataset, whose inputs cannot be read again
    options: ImageOptions  # with which they were prepared

    def read(self, wanted: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, Content]]:
        """The key and the content of each of these rows, but for those that have changed since the scan."""
        if self.source is None or not wanted:
            return
        references, contents = fetching.read(pa.Table.from_pylist(wanted, rows.ROW), self.source)
        for key, content in zip(references["key"].to_pylist(), contents, strict=True):
            if not isinstance(content, Unread):
                yield key, content
