"""Containers of equal-sized arrays. A format only has to say where they lie and in what order."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwright.errors import dimensions
from shardwright.format import rows
from shardwright.sources.files import Blob, drain, read_exactly
from shardwright.sources.formats import row_annotations
from shardwright.sources.formats.containers.container import ContainerSource
from shardwright.sources.limits import GZIP_PIECES, MAX_IMAGE_BYTES, rows_per_chunk, too_large
from shardwright.sources.tables.columns import features_of, group_name

LoadValues = Callable[[], NDArray[Any]]  # one for each image; it is pickled, so it cannot be a lambda


@dataclass(frozen=True)
class Stack:
    """Images one after another."""

    blob: Blob
    count: int
    shape: tuple[int, ...]  # of an image as it is stored, in C order: three sizes
    axes: tuple[int, int, int] = (0, 1, 2)  # which of these are its height, width and channels
    dtype: str = "u1"
    start: int = 0  # of the first image's record
    lead: int = 0  # bytes before each image
    split: str | None = None
    labels: LoadValues | None = None  # numbers or names; in other tasks, a row of flags or a target
    kept: Mapping[str, LoadValues] = field(default_factory=dict)  # by feature. A split may lack some
    groups: LoadValues | None = None
    label_file: Blob | None = None  # if they lie apart from the images

    def __post_init__(self) -> None:
        if min(self.shape) < 1:
            raise self.blob.damaged(f"its images have the shape {dimensions(self.shape)}")
        if self.image_bytes > MAX_IMAGE_BYTES:
            raise self.blob.error(f"claims images {too_large(self.image_bytes)}.")

    @property
    def image_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def chunk_rows(self) -> int:
        if self.blob.seekable:
            return rows_per_chunk(self.image_bytes)
        # To read a piece of a stream, a worker must unpack all that precedes it. Only gzip is fast enough for that.
        pieces = GZIP_PIECES if self.blob.gzipped else 1
        return max(math.ceil(self.count / pieces), rows_per_chunk(self.image_bytes))

    def runs(self, at: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
        """Sorted row numbers, in runs that each span at most a block."""
        span = rows_per_chunk(self.image_bytes)
        while len(at):
            length = np.searchsorted(at, at[0] + span)
            yield at[:length]
            at = at[length:]

    def stored(self, at: NDArray[np.int64]) -> Iterator[NDArray[Any]]:
        """The chosen images in blocks, a flat row each."""
        step = self.lead + self.image_bytes
        with self.blob.open() as stream:
            for run in self.runs(at):
                first, length = int(run[0]), int(run[-1] - run[0]) + 1
                stream.seek(self.start + first * step)
                block = np.frombuffer(read_exactly(stream, length * step), np.uint8).reshape(length, step)
                if first + length == self.count and not self.blob.seekable:
                    drain(stream)
                chosen = block if (np.diff(run) == 1).all() else block[run - first]
                yield np.ascontiguousarray(chosen[:, self.lead :]).view(self.dtype)


class Interleaved(Stack):
    """The image's number varies fastest, so each image is spread over the whole file."""

    def stored(self, at: NDArray[np.int64]) -> Iterator[NDArray[Any]]:
        values, width = math.prod(self.shape), np.dtype(self.dtype).itemsize
        for run in self.runs(at):
            first, length = int(run[0]), int(run[-1] - run[0]) + 1
            block = np.empty((values, length), self.dtype)
            with self.blob.open() as stream:
                for value in range(values):
                    stream.seek(self.start + (value * self.count + first) * width)
                    block[value] = np.frombuffer(read_exactly(stream, length * width), self.dtype)
            yield block.T[run - first]


def _annotated(references: pa.Table, values: NDArray[Any] | None) -> pa.Table:
    if values is None or values.ndim == 1:
        return row_annotations.attach(references, targets=None if values is None else values.tolist())
    return row_annotations.attach(references, labels=[map(str, np.flatnonzero(row)) for row in values], numbered=True)


class StackSource(ContainerSource):
    def __init__(
        self, stacks: Sequence[Stack], classes: Sequence[str] | None = None, features: Mapping[str, str] = {}
    ) -> None:
        super().__init__([stack.blob for stack in stacks], [stack.split for stack in stacks])
        self.classes = classes
        self.stacks = {stack.blob.name: stack for stack in stacks}
        self.features, self.grouped = features, any(stack.groups for stack in stacks)
        if not any(stack.count for stack in stacks):
            raise stacks[0].blob.error("holds no images.")

    def labelled_by(self, part: str) -> Blob:
        return self.stacks[part].label_file or self.blobs[part]

    def chunks(self, part: str) -> Iterator[pa.Table]:
        stack = self.stacks[part]
        labels = stack.labels() if stack.labels else None
        kept = [stack.kept[name]() if name in stack.kept else np.full(stack.count, None) for name in self.features]
        groups = stack.groups() if stack.groups else None
        if labels is not None and len(labels) != stack.count:
            raise stack.blob.error(f"holds {stack.count:,} images, and there are {len(labels):,} labels for them.")
        stamp = f"{stack.blob.entry.stamp} {stack.shape} {stack.axes}"
        for start in range(0, stack.count, stack.chunk_rows):
            at = np.arange(start, min(start + stack.chunk_rows, stack.count))
            columns = {} if labels is None or self.annotated else self._labelled(part, labels[at])
            if kept:
                values = zip(*(column[at].tolist() for column in kept), strict=True)
                columns["features"] = [features_of(self.features, row) for row in values]
            if groups is not None:
                columns["group"] = list(map(group_name, groups[at].tolist()))
            references = self.references(part, at, at=at, size=stack.image_bytes, stamp=stamp, **columns)
            yield _annotated(references, None if labels is None else labels[at]) if self.annotated else references

    def _labelled(self, name: str, labels: NDArray[Any]) -> dict[str, Any]:
        if labels.dtype.kind != "U":
            return self.numbered(name, labels)
        return {"class_name": pa.array(labels.tolist(), pa.string(), mask=labels == ""), "numbered": False}

    def blocks(self, name: str, references: pa.Table) -> Iterator[NDArray[Any]]:
        stack = self.stacks[name]
        for block in stack.stored(rows.array(references["at"])):
            upright = block.reshape(-1, *stack.shape).transpose(0, *(axis + 1 for axis in stack.axes))  # N, H, W, C
            yield np.ascontiguousarray(upright, upright.dtype.newbyteorder("="))
