"""A container's bytes wherever they lie: in a file, compressed, inside an archive, or all of these."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, BinaryIO, Self, cast

from isal import igzip, isal_zlib

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.sources.base import Block, Content, Unread
from shardwright.sources.limits import BLOCK_BYTES, MAX_TEXT_BYTES

CHANGED = Unread("deferred", "changed while being read")
VANISHED = Unread("deferred", "vanished while being read")

_DAMAGE = (
    EOFError,
    zlib.error,
    cast(type[Exception], isal_zlib.error),  # its stub calls the class an instance
    lzma.LZMAError,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    tarfile.TarError,
)
_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b\x08": igzip.open,
    b"\xfd7zXZ\0": lzma.open,
    b"BZh": bz2.open,
}


class _Window(io.RawIOBase):
    """A range of another stream."""

    def __init__(self, stream: BinaryIO, start: int, size: int) -> None:
        self._stream, self._start, self._size, self._at = stream, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        if self._at >= self._size:
            return 0
        self._stream.seek(self._start + self._at)
        data = self._stream.read(min(len(buffer), self._size - self._at))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


def _window(stream: BinaryIO, start: int, size: int) -> BinaryIO:
    return io.BufferedReader(_Window(stream, start, size))


class WatchedStream:
    """Keeps a failure of the stream itself. Arrow and HDF5 report a damaged file as OSError, just as a store does."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.failure: Exception | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _watch(self, method: str, argument: Any) -> Any:
        try:
            return getattr(self._stream, method)(argument)
        except Exception as error:
            self.failure = error
            raise

    def read(self, size: int = -1) -> Any:
        return self._watch("read", size)

    def readinto(self, buffer: Any) -> Any:
        return self._watch("readinto", buffer)


@dataclass(frozen=True)
class Blob:
    entry: storage.FileEntry  # the file on the store
    name: str  # how keys begin: the path under the source, or "archive:member"
    path: str  # the same without the archive's name
    size: int | None  # unknown for a compressed stream
    layers: tuple[Callable[[Any], Any], ...] = ()  # each turns a stream into the one inside it
    seekable: bool = True  # whether a seek is cheap

    @classmethod
    def of(cls, entry: storage.FileEntry, name: str) -> Self:
        return cls(entry, name, name, entry.size)

    @property
    def gzipped(self) -> bool:
        """Whether it is a gzip file of its own."""
        return self.layers == (igzip.open,)

    def through(self, layer: Callable[[Any], Any], size: int | None = None) -> Self:
        """The blob that a decompressor, `layer`, makes of this one."""
        return replace(self, size=size, layers=(*self.layers, layer), seekable=False)

    def window(self, start: int, size: int) -> Self:
        return replace(self, size=size, layers=(*self.layers, partial(_window, start=start, size=size)))

    def as_member(self, path: str) -> Self:
        return replace(self, name=f"{self.name}:{path}", path=path)

    def unpacked(self) -> Self:
        """Decompressed, if its first bytes say that it is compressed."""
        head = self.head(6)
        return next((self.through(layer) for magic, layer in _COMPRESSIONS.items() if head.startswith(magic)), self)

    @contextlib.contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """A stream on which damage is a ShardwrightError, while a failure of the store stays an OSError."""
        known_empty = not self.entry.size and storage.is_remote(self.entry.path)  # the listing has said it all
        with io.BytesIO() if known_empty else storage.open_read(self.entry.path) as stream:
            try:
                for layer in self.layers:
                    stream = layer(stream)
                yield stream
            except _DAMAGE as error:
                raise self.damaged(str(error) or "it ends too soon") from None
            except OSError as error:
                if error.args != ("Invalid data stream",):  # bz2 has no exception of its own
                    raise
                raise self.damaged(str(error)) from None

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def read(self, start: int, size: int) -> bytes:
        with self.open() as stream:
            stream.seek(start)
            return read_exactly(stream, size)

    def whole(self, limit: int) -> bytes:
        size = self.length()
        if size > limit:
            raise self.error(f"has {size:,} bytes, and the limit for such a file is {limit:,}.")
        return self.read(0, size)

    def text(self, limit: int = MAX_TEXT_BYTES) -> str:
        try:
            return self.whole(limit).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise self.error(f"is not UTF-8 text (byte {error.start}).", "Save it as UTF-8.") from None

    def lines(self) -> list[str]:
        return [line.strip() for line in self.text().splitlines() if line.strip()]

    def length(self) -> int:
        if self.size is not None:
            return self.size
        with self.open() as stream:
            return drain(stream)

    def expect(self, size: int) -> None:
        """Refuse it unless it is as long as its header says."""
        if self.gzipped:
            # A gzip file ends with its length modulo 2**32, so a sound one need not be unpacked to be measured.
            # Deflate shrinks at most 1,032 to 1, which rules out a claim that is false by a multiple of 2**32.
            (trailer,) = storage.read_ranges([(self.entry.path, self.entry.size - 4, 4)])
            if int.from_bytes(trailer, "little") == size % 2**32 and size <= 1032 * self.entry.size:
                return
        if (found := self.length()) != size:
            raise self.damaged(f"its header calls for {size:,} bytes, and it holds {found:,}")

    def records(self, size: int) -> int:
        """How many records of this size a file without a header holds."""
        count, rest = divmod(self.length(), size)
        if not count:
            raise self.mislabelled(f"made of {size:,}-byte images")
        if rest:
            raise self.damaged(f"{self.length():,} bytes are no whole number of {size:,}-byte images")
        return count

    @property
    def location(self) -> str:
        """The file's whole path, and the member's if it lies in an archive."""
        return self.entry.path if self.name == self.path else f"{self.entry.path}:{self.path}"

    def error(self, problem: str, remedy: str = "") -> ShardwrightError:
        return ShardwrightError(f"{self.location} {problem}", remedy)

    def damaged(self, detail: str) -> ShardwrightError:
        return self.error(f"is cut off or damaged ({detail}).", "Download or copy it again.")

    def mislabelled(self, kind: str) -> ShardwrightError:
        """The error for a file that is not what its name says, with what it is instead where that shows."""
        head = self.head(64)
        if not head:
            cause = "It is empty: download it again."
        elif re.match(rb"\s*<(!doctype|html|\?xml|head)", head, re.IGNORECASE):
            cause = "It is a web page, as a failed download leaves: download it again."
        elif head.startswith(b"version https://git-lfs"):
            cause = "It is a Git LFS pointer: run `git lfs pull`."
        else:
            cause = "It is damaged or misnamed: download it again, or check --format."
        return self.error(f"is not {kind}.", cause)

    def guard(self, count: int, blocks: Iterable[Sequence[Content | Unread] | Any]) -> Iterator[Block]:
        """Yield the blocks, of `count` items in all. If the file has changed since the scan, the rest are deferred."""
        try:
            for block in blocks:
                if self._changed():
                    break
                count -= len(block)
                yield block
        except (ShardwrightError, OSError):
            if not self._changed():
                raise
        yield [CHANGED] * count

    def _changed(self) -> bool:
        now = storage.stat(self.entry.path)
        return now is None or now.stamp != self.entry.stamp


def read_exactly(stream: BinaryIO, size: int) -> bytes:
    """Raises EOFError if there is less. It reads in blocks, so a false size allocates nothing."""
    pieces = []
    while size > 0:
        if not (piece := stream.read(min(size, BLOCK_BYTES))):
            raise EOFError(f"it ends {size:,} bytes too soon")
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def drain(stream: BinaryIO) -> int:
    """Read to the end, which is where a decompressor compares checksums, and count the bytes."""
    return sum(map(len, iter(lambda: stream.read(2**20), b"")))


def in_blocks(items: Iterable[Content | Unread]) -> Iterator[list[Content | Unread]]:
    block: list[Content | Unread] = []
    size = 0
    for item in items:
        block.append(item)
        size += len(item) if isinstance(item, bytes) else getattr(item, "nbytes", 0)
        if size >= BLOCK_BYTES:
            yield block
            block, size = [], 0
    yield block
