"""Zip and tar archives as trees of files. Nothing is ever unpacked to a disk."""

import posixpath
import struct
import tarfile
import weakref
import zipfile
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain
from typing import Any, BinaryIO, cast

import pyarrow as pa

from shardwright.sources.base import Content, Unread
from shardwright.sources.files import names
from shardwright.sources.files.blobs import Blob, in_blocks, read_exactly
from shardwright.sources.files.trees import NOT_AN_IMAGE, File, Tree
from shardwright.sources.limits import MAX_TEXT_BYTES

_ZIP_HEADER = struct.Struct("<4s22xHH")  # a member's signature, and the lengths of its name and extra field
# The archives that were opened in this process and are still in use. Their copies and twins take their listings.
_OPENED = weakref.WeakValueDictionary[tuple[object, ...], "Archive"]()


class Archive(Tree):
    def __init__(self, container: Blob, allow_outside: bool) -> None:
        self.container, self.allow_outside = container, allow_outside
        self.path, self.key_prefix, self.seekable = container.entry.path, f"{container.name}:", container.seekable
        self._identity = container.entry, container.name, allow_outside
        _OPENED.setdefault(self._identity, self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in ("_files", "_folders")}

    @abstractmethod
    def _members(self) -> Iterator[File]:
        """Every member that is no folder, with its fate if it is not to be decoded, in the archive's order."""

    def _file(self, name: str, size: int, at: int, stamp: str = "") -> File:
        entry, path = self.container.entry, member_path(self.container, name, self.allow_outside)
        return File(path, size, entry.modified, entry.stamp + stamp, at)

    @cached_property
    def _files(self) -> dict[str, File]:
        if (original := _OPENED.get(self._identity, self)) is not self:
            return original._files  # listing a compressed tar means unpacking all of it
        files: dict[str, File] = {}
        for file in self._members():
            if earlier := files.pop(file.path, None):  # the last member of a name wins, as it would on unpacking
                path = f"{earlier.path}@{len(files)}-{earlier.at}"
                files[path] = earlier._replace(path=path, fate="skipped", reason="replaced by a later member")
            files[file.path] = file
        return files

    @cached_property
    def _folders(self) -> dict[str, tuple[list[File], set[str]]]:
        folders: dict[str, tuple[list[File], set[str]]] = {"": ([], set())}
        for file in self._files.values():
            folder = ""
            for step in file.path.split("/")[:-1]:
                folders[folder][1].add(step)
                folder += f"{step}/"
                folders.setdefault(folder, ([], set()))
            folders[folder][0].append(file)
        return folders

    def listing(self, folder: str = "") -> Iterator[File]:
        if not folder:
            yield from self._files.values()
            return
        pending = [folder]
        for inner in pending:
            files, below = self.children(inner)
            yield from files
            pending += [f"{inner}{name}/" for name in below]

    def children(self, folder: str) -> tuple[list[File], list[str]]:
        files, folders = self._folders[folder]
        return files, sorted(folders)

    def lookup(self, path: str) -> Blob | None:
        return self.blob(self._files[path]) if path in self._files else None


def member_path(archive: Blob, name: str, allow_outside: bool) -> str:
    path = posixpath.normpath(name.replace("\\", "/"))
    if not names.leaves_source(path):
        return path
    if not allow_outside:
        raise archive.error(
            f"holds {name!r}, a path that leaves the archive. Nothing is unpacked: to read it, give --allow-outside."
        )
    return "/".join(step for step in path.split("/") if step not in ("", "..")) or "."


def _open_member(stream: BinaryIO, at: int, size: int, stamp: str) -> BinaryIO:
    """A zip member from what its stamp records, so that no reader has to load the archive's directory again.

    zipfile has no documented way to do this. A changed ZipExtFile would fail the test of a zip with a wrong checksum.
    """
    info = zipfile.ZipInfo(f"the member at byte {at}")
    info.file_size = size
    info.compress_type, info.compress_size, info.CRC = map(int, stamp.split()[-3:])
    stream.seek(_content_start(stream, at))
    return zipfile.ZipExtFile(stream, "r", info)  # type: ignore[return-value]


def _content_start(stream: BinaryIO, at: int) -> int:
    stream.seek(at)
    signature, name, extra = _ZIP_HEADER.unpack(read_exactly(stream, _ZIP_HEADER.size))
    if signature != b"PK\3\4":
        raise zipfile.BadZipFile(f"no member starts at byte {at}")
    return int(at + _ZIP_HEADER.size + name + extra)


class Zip(Archive):
    def _members(self) -> Iterator[File]:
        with self.container.open() as stream:
            try:
                infos = zipfile.ZipFile(stream).infolist()
            except (NotImplementedError, ValueError, OverflowError) as error:
                raise self.container.damaged(str(error)) from None
            for info in infos:
                name = self._name(info)
                if name.endswith(("/", "\\")):
                    continue
                self._check(info)
                stamp = f" {info.compress_type} {info.compress_size} {info.CRC}"
                file = self._file(name, info.file_size, info.header_offset, stamp)
                member = _open_member(stream, info.header_offset, info.file_size, stamp) if file.needs_head else None
                yield file.judged(member.read(names.HEAD) if member else None)

    @staticmethod
    def _name(info: zipfile.ZipInfo) -> str:
        """macOS and Linux write UTF-8 names without the flag that says so."""
        try:
            return info.filename if info.flag_bits & 0x800 else info.filename.encode("cp437").decode()
        except UnicodeError:
            return info.filename

    def _check(self, info: zipfile.ZipInfo) -> None:
        # Python inflates a bzip2 or LZMA member without a bound on its size, so those are left to an unzip program.
        if info.flag_bits & 1 or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise self.container.error(
                f"has {info.filename!r} encrypted, or compressed by another method than deflate. Unpack it first."
            )
        most = info.compress_size * (1032 if info.compress_type else 1)  # deflate shrinks at most 1,032 to 1
        room = self.container.length() - info.compress_size
        if info.file_size > most or not 0 <= info.header_offset <= room:
            raise self.container.damaged(f"{info.filename!r} claims more bytes than the archive holds")

    def blob(self, file: File) -> Blob | None:
        assert file.at is not None and file.size is not None and file.stamp is not None
        member = self.container.as_member(names.as_unicode(file.path))
        if int(file.stamp.split()[-3]) == zipfile.ZIP_DEFLATED:
            return member.through(partial(_open_member, at=file.at, size=file.size, stamp=file.stamp), file.size)
        with self.container.open() as stream:
            return member.window(_content_start(stream, file.at), file.size)

    def read(self, references: pa.Table) -> Iterator[Content | Unread]:
        def contents() -> Iterator[bytes]:
            with self.container.open() as stream:
                for member in references.select(["at", "size", "stamp"]).to_pylist():
                    yield read_exactly(_open_member(stream, **member), member["size"])

        return chain.from_iterable(self.container.guard(len(references), in_blocks(contents())))


class _HeaderReader:
    """The stream as tarfile reads headers from it.

    tarfile takes a missing or damaged header for the end of the archive, and loads a long name of any claimed size.
    Watching what it reads catches both without relying on its methods, which change between patch releases of Python.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell
        self.allowance = MAX_TEXT_BYTES  # what the headers of the current member may still take
        self.last = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.allowance:
            raise EOFError("a member's header claims an impossible size")
        self.allowance -= size
        self.last = self._stream.read(size)
        if len(self.last) < size:
            raise EOFError("it has no end mark")
        return self.last


def _is_tar_header(block: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def _check_end(last: bytes, stream: BinaryIO) -> None:
    """A tar ends with blocks of zeros. Reading on to the end also makes a decompressor compare its checksum."""
    if last != bytes(tarfile.BLOCKSIZE):
        raise EOFError(f"the header before byte {stream.tell():,} cannot be read")
    blocks = iter(partial(stream.read, tarfile.BLOCKSIZE), b"")
    if any(next(blocks, b"")) or any(block != last and _is_tar_header(block) for block in blocks):
        raise EOFError("it goes on after an end mark")


def tar_members(blob: Blob) -> Iterator[tuple[tarfile.TarInfo, BinaryIO]]:
    """Each member that is no folder, with the stream at the start of its content."""
    with blob.open() as stream:
        headers = _HeaderReader(stream)
        try:
            archive = tarfile.TarFile(fileobj=cast(BinaryIO, headers), encoding="utf-8")
            while info := archive.next():
                headers.allowance = MAX_TEXT_BYTES
                getattr(archive, "members", []).clear()  # tarfile's undocumented cache; clearing it only saves memory
                if info.issparse():
                    raise EOFError(f"{info.name!r} is a sparse file")
                if info.size < 0 or info.offset_data + info.size > (blob.size or 2**62):
                    raise EOFError(f"{info.name!r} claims more bytes than the archive holds")
                if not info.isdir():
                    stream.seek(info.offset_data)
                    yield info, stream
        except (ValueError, RecursionError) as error:
            raise blob.damaged(str(error)) from None
        _check_end(headers.last, stream)


def tar_contents(blob: Blob, references: pa.Table) -> Iterator[bytes]:
    with blob.open() as stream:
        last, content = None, b""
        for at, size in zip(references["at"].to_pylist(), references["size"].to_pylist(), strict=True):
            if at != last:  # links share their target's content, and a compressed stream cannot go back
                stream.seek(at)
                last, content = at, read_exactly(stream, size)
            yield content


class Tar(Archive):
    def _members(self) -> Iterator[File]:
        files: dict[str, File] = {}
        links = []
        for info, stream in tar_members(self.container):
            file = self._file(info.name, info.size, info.offset_data)
            if info.islnk() or info.issym():
                folder = posixpath.dirname(file.path) if info.issym() else ""
                links.append((file, posixpath.normpath(posixpath.join(folder, info.linkname))))
                continue
            if not info.isreg():
                file = file.with_fate("skipped", NOT_AN_IMAGE)
            files[file.path] = file.judged(stream.read(min(info.size, names.HEAD)) if file.needs_head else None)
            yield files[file.path]
        for link, path in links:
            if target := files.get(path):
                # A target that is skipped only for its hidden name is still an image under the link's name.
                fresh = target._replace(fate=None, reason=None) if names.is_clutter(path) else target
                files[link.path] = fresh._replace(path=link.path).judged(None)
                yield files[link.path]
            else:
                reason = f"broken link: {names.as_unicode(path)} is no file in the archive"
                yield link.judged(None).with_fate("rejected", reason)

    def blob(self, file: File) -> Blob | None:
        assert file.at is not None and file.size is not None
        return self.container.as_member(names.as_unicode(file.path)).window(file.at, file.size)

    def read(self, references: pa.Table) -> Iterator[Content | Unread]:
        blocks = in_blocks(tar_contents(self.container, references))
        return chain.from_iterable(self.container.guard(len(references), blocks))


def is_zip(blob: Blob) -> bool:
    return blob.head(4) in (b"PK\3\4", b"PK\5\6")


def is_tar(blob: Blob) -> bool:
    """Whether it starts with a tar header. A compressed blob must be unpacked first."""
    return _is_tar_header(blob.head(tarfile.BLOCKSIZE))


def open_archive(blob: Blob, allow_outside: bool) -> Archive | None:
    if is_zip(blob):
        return Zip(blob, allow_outside)
    return Tar(unpacked, allow_outside) if is_tar(unpacked := blob.unpacked()) else None
