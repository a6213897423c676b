"""Preparing consecutive inputs in memory: their payloads, and the columns that describe them."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwright.format import hashing, lists, rows
from shardwright.images.measures import looks
from shardwright.images.measures.moments import channel_sums
from shardwright.images.measures.sharpness import sharpness
from shardwright.images.preparing.process import PreparedImage, opaque, prepare
from shardwright.images.reject import Unreadable
from shardwright.options.image import ImageOptions
from shardwright.sources.base import Block, Content, Unread
from shardwright.stages.prepare import fetching

MEASURE_BYTES = 2**18  # pixels that are measured in one call. As floats they about fill a core's own cache
RUN_BYTES = 2**21

Layout = tuple[tuple[int, ...], np.dtype[Any]]
Run = list[Any] | NDArray[Any]  # a few contents, or N×H×W×C

_FORM = (
    *("height", "width", "channels", "dtype", "encoding"),
    *("source_format", "source_mode", "source_height", "source_width", "discarded", "orientation"),
)


def _layout(content: Content | Unread) -> Layout | None:
    return (content.shape, content.dtype) if isinstance(content, np.ndarray) else None


def runs(blocks: Iterable[Block], options: ImageOptions, most_bytes: int) -> Iterator[Run]:
    """Neighbouring arrays of one shape and dtype together, if they may be stored as they are. All else by itself."""
    as_they_are = not (options.size or options.transform) and options.encoding_of(array=True) == "raw"
    room = min(most_bytes, RUN_BYTES) if as_they_are else 0

    def length(layout: Layout | None) -> int:
        return 1 + (room // max(1, math.prod(layout[0]) * layout[1].itemsize) if layout else 0)

    for block in blocks:
        if isinstance(block, np.ndarray):
            step = length((block.shape[1:], block.dtype))
            yield from (block[start : start + step] for start in range(0, len(block), step))
            continue
        for layout, alike in itertools.groupby(block, _layout):
            while run := list(itertools.islice(alike, length(layout))):
                yield run


class Batch:
    """Consecutive inputs, up to one staging file's worth."""

    def __init__(self, options: ImageOptions) -> None:
        self._options = options
        self.size = 0
        self.unread: dict[int, Unread] = {}
        self.hashes: list[bytes | None] = []  # an entry an input
        self._unreadable: dict[int, str] = {}
        self.payloads: list[bytes] = []  # an entry an image, as in the next two
        self._pixel_hashes: list[bytes] = []
        self._form_at: list[int] = []
        self._forms: dict[tuple[Any, ...], int] = {}  # the distinct values of _FORM, numbered
        self._unmeasured: list[NDArray[Any]] = []
        self._looks = looks.LooksCollector()
        self._measured: list[tuple[NDArray[Any], ...]] = []  # sums, sums of squares and sharpness

    def add(self, run: Run) -> None:
        """Takes one of `runs`."""
        for number, content in enumerate(run):
            if isinstance(content, Unread):
                self.unread[len(self.hashes)] = content
                self.hashes.append(None)
                continue
            try:
                image = prepare(content, self._options)
            except Unreadable as error:
                self._unreadable[len(self.hashes)] = str(error)
                self.hashes.append(fetching.digest(content))
                continue
            unchanged = image.pixels is content
            if unchanged and len(run) > 1 and number == 0:  # then so are the others, which differ only in values
                self._add_unchanged(np.ascontiguousarray(run), image)
                return
            self.hashes.append(content_hash := fetching.digest(content))
            self._looks.add(image.whole)
            self._hold(image.pixels)
            self._note(image, [image.payload], [content_hash if unchanged else fetching.digest(image.pixels)])

    def _add_unchanged(self, images: NDArray[Any], first: PreparedImage) -> None:
        payloads = images.reshape(len(images), -1).view(f"V{first.pixels.nbytes}")[:, 0].tolist()
        hashes = fetching.digests(payloads, like=first.pixels)
        self.hashes += hashes
        self._measure_held()
        step = max(1, MEASURE_BYTES // first.pixels.nbytes)
        for start in range(0, len(images), step):
            self._measure(images[start : start + step])
        self._looks.add_all(opaque(images, self._options), step)
        self._note(first, payloads, hashes)

    def _note(self, image: PreparedImage, payloads: list[bytes], pixel_hashes: list[bytes]) -> None:
        """For images that differ from this one only in their values."""
        found = (image.source_format, image.source_mode, image.source_height, image.source_width)
        form = (*image.pixels.shape, image.pixels.dtype, image.encoding, *found, image.discarded, image.orientation)
        self._form_at += [self._forms.setdefault(form, len(self._forms))] * len(payloads)
        self.payloads += payloads
        self._pixel_hashes += pixel_hashes
        self.size += len(image.payload) * len(payloads)

    def _hold(self, pixels: NDArray[Any]) -> None:
        held = self._unmeasured
        if held and (_layout(held[0]) != _layout(pixels) or (len(held) + 1) * pixels.nbytes > MEASURE_BYTES):
            self._measure_held()
        self._unmeasured.append(pixels)

    def _measure_held(self) -> None:
        if held := self._unmeasured:
            self._measure(held[0][None] if len(held) == 1 else np.array(held))
            self._unmeasured = []

    def _measure(self, images: NDArray[Any]) -> None:
        self._measured.append((*channel_sums(images), sharpness(images)))

    def columns(self) -> pa.Table:
        """The prepared columns, but for where the payloads lie, and `payload_number`."""
        self._measure_held()
        forms = [dict(zip(_FORM, form, strict=True)) for form in self._forms]
        distinct = pa.Table.from_pylist([form | {"dtype": form["dtype"].name} for form in forms], rows.PREPARED)
        images = rows.put(
            rows.conform(distinct.select(_FORM).take(np.array(self._form_at, np.int64)), rows.PREPARED),
            pixel_hash=hashing.as_column(self._pixel_hashes),
            payload_hash=hashing.digests_of(self.payloads),
            payload_size=np.fromiter(map(len, self.payloads), np.int64),
        )
        if self._measured:
            sums, squares, steps = zip(*self._measured, strict=True)
            images = rows.put(images, sum=_lists(sums), sum_squares=_lists(squares), sharpness=np.concatenate(steps))
        images = rows.put(images, looks=self._looks.column(), payload_number=np.arange(len(images)))
        if len(images) == len(self.hashes):
            return rows.put(images, content_hash=self.hashes)
        failed = np.isin(np.arange(len(self.hashes)), [*self.unread, *self._unreadable])
        table = images.take(pa.array(np.cumsum(~failed) - 1, mask=failed))
        return rows.put(table, content_hash=self.hashes, unreadable=list(map(self._unreadable.get, range(len(table)))))


def _lists(parts: Sequence[NDArray[Any]]) -> pa.Array:
    """A list for each row of these matrices."""
    widths = np.repeat([part.shape[1] for part in parts], list(map(len, parts)))
    return lists.of_lengths(widths, pa.array(np.concatenate(parts, axis=None)))
