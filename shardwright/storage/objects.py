"""Objects in an S3 or Google Cloud Storage bucket. A folder is the prefix that some objects share."""

import collections
import contextlib
import io
import itertools
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast

from obstore import exceptions

from shardwright.errors import ShardwrightError
from shardwright.storage import buckets
from shardwright.storage.entry import Entry

if TYPE_CHECKING:
    from obstore import ObjectMeta

GAP = 256 * 1024  # ranges closer than this are fetched together: the gap costs less than another request
_IN_FLIGHT = 16
_PART = 16 * 2**20
_FIRST_READ = 64 * 1024
# Cloud Storage unpacks a gzip-encoded object as it sends it, and so can give no length, no tag and no range of it.
_TRANSCODED = "(content-length|etag) header missing|non-partial response"

In = TypeVar("In")
Out = TypeVar("Out")


@contextlib.contextmanager
def _request(path: str) -> Iterator[tuple[Any, str]]:
    """The store and the key of `path`. What goes wrong inside becomes an OSError of one line."""
    scheme, _, rest = path.partition("://")
    name, _, key = rest.partition("/")
    bucket = buckets.connect(scheme, name)
    try:
        yield bucket.store, key
    except (FileNotFoundError, exceptions.NotFoundError) as error:
        raise FileNotFoundError(f"{path} does not exist") from error
    except exceptions.AlreadyExistsError as error:
        raise FileExistsError(f"{path} exists") from error
    except exceptions.PreconditionError as error:
        raise OSError(f"{path} was replaced while it was being read.") from error
    except (exceptions.BaseError, OSError, ValueError) as error:
        raise _explained(path, str(error), bucket.anonymous) from error


def _explained(path: str, text: str, anonymous: bool) -> Exception:
    summary = text.partition("\n\nDebug source")[0]
    if re.search("empty path segment|illegal character sequence|invalid path", summary, re.IGNORECASE):
        return ShardwrightError(
            f"{path}: {summary}. An object's name cannot hold //, a . or .. part, or a control character. Rename it."
        )
    if path.startswith("gs:") and re.search(_TRANSCODED, summary, re.IGNORECASE):
        return _gzip_encoded(path)
    # A store's own error document can repeat the access key and the session token, so only its code is kept.
    code = re.search(r"<Code>(\w+)</Code>", summary)
    summary = re.split(r":? *(?:<|\n)", summary)[0] + (f" ({code[1]})" if code else "")
    if re.search(r"status code: 40[13]\b", summary) or buckets.NO_CREDENTIALS in text:
        remedy = buckets.NO_CREDENTIALS if anonymous else "Check the credentials and the bucket's policy"
        return PermissionError(f"{path}: access was refused{f' ({code[1]})' if code else ''}. {remedy}.")
    return OSError(f"{path}: {summary}")


def _gzip_encoded(path: str) -> ShardwrightError:
    return ShardwrightError(
        f"{path} appears to be stored with Content-Encoding: gzip, so it cannot be read as the file that it was. "
        "Upload it again without that encoding (for `gcloud storage cp` and `gsutil cp`, without -z or -Z)."
    )


@contextlib.contextmanager
def _reading(path: str) -> Iterator[tuple[Any, str]]:
    """`_request`, for an object that may not exist."""
    try:
        with _request(path) as found:
            yield found
    except PermissionError:
        if _listed_as_absent(path):
            raise FileNotFoundError(f"{path} does not exist") from None
        raise


def _listed_as_absent(path: str) -> bool:
    """Credentials for `team/data/*` are refused the key `team/data`, and may be refused any key that does not exist.

    They can list, though, and a listing tells those two cases from an object that is really forbidden.
    """
    with contextlib.suppress(PermissionError), _request(path) as (store, key):
        pages = store.list(key.rpartition("/")[0] or None, offset=key[:-1].rstrip("./") or None)
        return next((meta["path"] for page in pages for meta in page if meta["path"] >= key), None) != key
    with contextlib.suppress(PermissionError), _request(path) as (store, key):
        next(store.list(key, chunk_size=1), None)
        return True  # the credentials are for a folder of this name
    return False


def _checked(path: str, meta: "ObjectMeta") -> "ObjectMeta":
    """Cloud Storage gives a weak tag when what it sends is not what it lists."""
    if path.startswith("gs:") and (meta["e_tag"] or "").startswith("W/"):
        raise _gzip_encoded(path)
    return meta


def _entry(path: str, meta: "ObjectMeta") -> Entry:
    modified = meta["last_modified"].timestamp()
    tag = (meta["e_tag"] or f"{int(modified):x}").strip('"')
    return Entry(path, meta["size"], modified, f"{meta['size']:x}-{tag}")


def ahead(function: Callable[[In], Out], items: Sequence[In]) -> Iterator[Out]:
    """`map`, with a bounded number of calls under way at once."""
    if len(items) < 2:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(_IN_FLIGHT)
    try:
        calls = (pool.submit(function, item) for item in items)
        waiting: collections.deque[Future[Out]] = collections.deque(itertools.islice(calls, _IN_FLIGHT))
        while waiting:
            result = waiting.popleft().result()
            waiting.extend(itertools.islice(calls, 1))
            yield result
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def stat(path: str) -> Entry | None:
    with contextlib.suppress(FileNotFoundError), _reading(path) as (store, key):
        return _entry(path, _checked(path, store.head(key))) if key else None
    return None


def _listed(folder: str, key: str, metas: Iterable["ObjectMeta"]) -> Iterator[Entry]:
    root = folder.removesuffix(key).rstrip("/")
    for meta in metas:
        if meta["path"] != key:  # the empty object "folder/" that a web console makes is listed as "folder"
            yield _entry(f"{root}/{meta['path']}", meta)


def children(folder: str) -> tuple[list[Entry], list[str]]:
    folder = folder.rstrip("/")
    with _request(folder) as (store, key):
        listing = store.list_with_delimiter(key or None)
    folders = sorted({f"{folder}/{prefix.rpartition('/')[2]}" for prefix in listing["common_prefixes"]})
    return sorted(_listed(folder, key, listing["objects"])), folders


def walk(folder: str, after: str = "") -> Iterator[Entry]:
    folder = folder.rstrip("/")
    with _request(folder) as (store, key):
        pages = store.list(key or None, offset=f"{key}/{after}".lstrip("/") if after else None, chunk_size=1000)
    while True:
        with _request(folder):
            page = next(pages, None)
        if page is None:
            return
        # Only asking again tells an empty file from an inner folder's marker.
        yield from (entry for entry in _listed(folder, key, page) if entry.size or stat(entry.path))


def _get(path: str, **options: Any) -> tuple[bytes, "ObjectMeta"]:
    with _reading(path) as (store, key):
        reply = store.get(key, options=options)
        meta, encoding = _checked(path, reply.meta), reply.attributes.get("Content-Encoding")
        data = bytes(reply.bytes())
    # S3 sends a gzip-encoded object still packed. Readers of streams detect that, but readers of whole files do not.
    if encoding == "gzip" and not options and data.startswith(b"\x1f\x8b") and not path.lower().endswith("gz"):
        raise _gzip_encoded(path)
    return data, meta


class _Reader(io.RawIOBase):
    """One version of an object. It fetches more at a time for as long as it is read in order."""

    def __init__(self, path: str) -> None:
        with _reading(path) as (store, key):
            meta = _checked(path, store.head(key))
        self.name, self._size, self._tag = path, meta["size"], meta["e_tag"]
        self._position = self._start = 0
        self._held = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position: int = (0, self._position, self._size)[whence] + offset
        if position < 0:
            raise OSError(f"{self.name}: seek before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        beyond = self._position - self._start - len(self._held)
        if self._position < self._start or beyond >= 0:
            extra = min(4 * len(self._held), _PART) if 0 <= beyond <= GAP else 0
            end = min(self._position + max(len(buffer), extra, _FIRST_READ), self._size)
            self._held = memoryview(_get(self.name, range=(self._position, end), if_match=self._tag)[0])
            self._start = self._position
        data = self._held[self._position - self._start :][: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        rest = bytearray(max(0, self._size - self._position))
        view = memoryview(rest)
        while view:
            view = view[self.readinto(view) :]
        return bytes(rest)


def open_read(path: str) -> BinaryIO:
    return io.BufferedReader(_Reader(path))


def _whole(path: str) -> tuple[bytes, Entry] | None:
    try:
        data, meta = _get(path)
    except FileNotFoundError:
        return None
    return data, _entry(path, meta)


def read_many(paths: Sequence[str]) -> Iterator[tuple[bytes, Entry] | None]:
    return ahead(_whole, paths)


def _span(span: tuple[str, int, int]) -> bytes | None:
    path, start, end = span
    try:
        return _get(path, range=(start, end))[0] if start < end else b""
    except FileNotFoundError:
        return None
    except OSError as error:
        if "status code: 416" in str(error):  # the object ends before the range begins
            return b""
        raise


def read_spans(spans: Sequence[tuple[str, int, int]]) -> Iterator[bytes | None]:
    return ahead(_span, spans)


@contextlib.contextmanager
def create(path: str, durable: bool) -> Iterator[BinaryIO]:
    # Nothing is sent until all is written, so a writer that fails leaves no unfinished upload to be paid for.
    with tempfile.SpooledTemporaryFile(_PART) as file:
        yield cast(BinaryIO, file)
        file.seek(0)
        with _request(path) as (store, key):
            store.put(key, file, chunk_size=_PART, max_concurrency=4)


def write_new(path: str, data: bytes) -> bool:
    # S3 also refuses a write that only overlaps another (409), and that other one may yet fail.
    for attempt in range(10):
        if stat(path):
            return False
        with contextlib.suppress(FileExistsError), _request(path) as (store, key):
            store.put(key, data, mode="create")
            return True
        time.sleep(0.1 * attempt)
    raise OSError(f"{path}: the store keeps refusing to create it, although it does not exist.")


def link(existing: str, path: str) -> None:
    with _request(existing) as (store, key):
        store.copy(key, path.split("/", 3)[3])


def _delete(paths: Sequence[str]) -> None:
    with contextlib.suppress(FileNotFoundError), _request(paths[0]) as (store, _):
        store.delete([path.split("/", 3)[3] for path in paths])


def delete(paths: Sequence[str]) -> None:
    # S3 deletes a thousand in one request. Google takes one at a time, and a missing one would end the batch.
    step = 1000 if paths[0].startswith("s3:") else 1
    collections.deque(ahead(_delete, [paths[i : i + step] for i in range(0, len(paths), step)]), maxlen=0)


def remove_empty_folders(folder: str) -> None:
    """A bucket has none."""
