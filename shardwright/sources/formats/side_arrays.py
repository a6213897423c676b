"""--arrays NAME=PATTERN: an .npy file for each image, whatever else the source says about it."""

import contextlib
import dataclasses
import functools
import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from numpy.typing import NDArray

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format import rows
from shardwright.images.decoding import npy
from shardwright.images.reject import Unreadable
from shardwright.labels.annotation import Annotation
from shardwright.options.source import SourceOptions
from shardwright.sources import ages
from shardwright.sources.base import Content, Source, Unread
from shardwright.sources.files import File, Folder, names, side_files
from shardwright.sources.files.array_files import ArrayFiles
from shardwright.sources.files.side_files import SideFile
from shardwright.sources.formats.image_files import ImageFiles
from shardwright.sources.limits import MAX_IMAGE_BYTES, too_large

_FIELD = re.compile(r"\{(stem|name|folder)\}")
_TRIED = 32  # images, to see where a pattern starts


def patterns_of(options: SourceOptions) -> dict[str, str]:
    """By name, the entries of --arrays that name files and not columns."""
    return {name: given for name, _, given in (entry.partition("=") for entry in options.arrays) if "{" in given}


def file_pattern(patterns: Mapping[str, str]) -> re.Pattern[str]:
    """Matches the whole path of any file that one of these may name."""
    tails = (re.sub(r"^(\.\.?/|\{folder\}/)*", "", pattern.replace("\\", "/")) for pattern in patterns.values())
    wild = (re.escape(tail).replace(r"\{folder\}/", "(.*/)?") for tail in tails)
    return re.compile("|".join("(.*/)?" + re.sub(r"\\\{\w+\\\}", "[^/]*", own) for own in wild))


class _ArrayPath(NamedTuple):
    pattern: str
    beside: bool  # it starts in the image's folder, or else at the top of the source

    def of(self, image: str) -> str:
        folder, _, name = image.rpartition("/")
        fields = {"stem": posixpath.splitext(name)[0], "name": name, "folder": folder or "."}
        path = _FIELD.sub(lambda field: fields[field[1]], self.pattern)
        return path if "://" in path else posixpath.normpath(posixpath.join(folder if self.beside else "", path))


class WithArrays(Source):
    def __init__(self, inner: ImageFiles, patterns: Mapping[str, str], images: Sequence[str]) -> None:
        """`images` are some from each folder."""
        vars(self).update(
            {name: getattr(inner, name) for name in ("format", "remarks", "access", "reading", *Source.__annotations__)}
        )
        self.inner, self.arrays = inner, tuple(sorted([*inner.arrays, *patterns]))
        self.access = inner.access._replace(paired=True)
        self.tree = inner.tree.outer if isinstance(inner.tree, ArrayFiles) else inner.tree
        self.places = {name: self._place(name, pattern, images) for name, pattern in patterns.items()}

    def _place(self, name: str, pattern: str, images: Sequence[str]) -> _ArrayPath:
        """The reading of the pattern that finds more files. It is one for all images, so none gets another's array."""
        pattern, some = pattern.replace("\\", "/"), names.spread(images, _TRIED)
        rooted = "{folder}" in pattern or (names.leaves_source(pattern) and not pattern.startswith(".."))
        places = [_ArrayPath(pattern, beside) for beside in ([False] if rooted else [True, False])]
        found = {place: [file.path for file in self._find(list(map(place.of, some))) if file] for place in places}
        place = max(places, key=lambda place: len(found[place]))
        if some and not found[place]:
            tried = " or ".join(dict.fromkeys(place.of(some[0]) for place in places))
            raise ShardwrightError(
                f"--arrays {name}={pattern}: there is no file {tried} for {some[0]}, nor for the other images "
                "that were tried. Check the pattern."
            )
        if "{stem}" in pattern and (twice := [p for p in found[place] if found[place].count(p) > 1]):
            sharing = " and ".join([image for image in some if place.of(image) == twice[0]][:2])
            text = f"{sharing} both get the array {twice[0]}. If each has its own, put {{folder}} in the pattern."
            self.remarks.warnings.append(text)
        return place

    def _find(self, paths: Sequence[str]) -> list[SideFile | None]:
        @functools.cache
        def members(folder: str) -> dict[str, File]:
            with contextlib.suppress(KeyError):
                return {file.path: file for file in self.tree.children(folder)[0]}
            return {}

        def find(path: str) -> SideFile | None:
            tree = Folder(self.tree.path) if names.leaves_source(path) else self.tree
            file = File(path) if isinstance(tree, Folder) else members(path[: path.rfind("/") + 1]).get(path)
            return file and side_files.describe(tree, [file])[0]

        remote = next(filter(storage.is_remote, paths[:1]), self.tree.path)  # the pattern may lead to a bucket
        return list(storage.concurrently(remote, find, paths))

    def parts(self) -> Iterator[Any]:
        return self.inner.parts()

    def scan(self, part: Any) -> Iterator[pa.Table]:
        return map(self._described, self.inner.scan(part))

    def _described(self, chunk: pa.Table) -> pa.Table:
        """A description is a line of JSON with the arrays' files, and then the inner source's own."""
        paths = [key.removeprefix(self.tree.key_prefix) for key in chunk["key"].to_pylist()]
        chunk = rows.put_where(chunk, list(map(self.tree.is_array, paths)), fate="skipped", reason="an array")
        playing = [at for at, plays in enumerate(rows.in_play(chunk)) if plays]
        own: list[Any] = chunk["annotation"].to_pylist() if self.inner.annotated else [b""] * len(chunk)
        fates, reasons = chunk["fate"].to_pylist(), chunk["reason"].to_pylist()
        found = [self._find([place.of(paths[at]) for at in playing]) for place in self.places.values()]
        file_ages: list[float | None] = [None] * len(chunk)
        for at, files in zip(playing, zip(*found, strict=True), strict=True):
            for place, file in zip(self.places.values(), files, strict=True):
                if not file:
                    fates[at], reasons[at] = "skipped", f"unpaired: it has no array {place.of(paths[at])}"
                elif file.size > MAX_IMAGE_BYTES:
                    fates[at], reasons[at] = "rejected", f"bad array: {file.path} is {too_large(file.size)}"
            described = [file and file.description for file in files]
            own[at] = side_files.as_json(described) + b"\n" + own[at]
            file_ages[at] = ages.youngest(file.age for file in files if file)
        return ages.add(rows.put(chunk, fate=fates, reason=reasons, annotation=pa.array(own, pa.binary())), file_ages)

    def read(self, references: pa.Table) -> Iterator[Content | Unread]:
        return self.inner.read(references)

    def _read_arrays(self, files: list[SideFile]) -> Iterator[NDArray[Any] | Unread]:
        outside = any(names.leaves_source(file.path) for file in files)
        tree = Folder(self.tree.path) if outside else self.tree
        for file, content in zip(files, side_files.read(tree, files), strict=True):
            try:
                yield content if isinstance(content, Unread) else npy.read_any(content)
            except Unreadable as error:
                yield Unread("rejected", f"bad array: {file.path}: {error}")

    def annotations(self, descriptions: Sequence[bytes]) -> Iterator[Annotation | Unread]:
        parted = [description.partition(b"\n") for description in descriptions]
        columns = zip(*([SideFile(*file) for file in json.loads(line)] for line, _, _ in parted), strict=True)
        own = [rest for _, _, rest in parted]
        inner = self.inner.annotations(own) if self.inner.annotated else (Annotation() for _ in own)
        for annotation, *arrays in zip(inner, *(self._read_arrays(list(files)) for files in columns), strict=True):
            unread = next((found for found in (annotation, *arrays) if isinstance(found, Unread)), None)
            if isinstance(annotation, Unread) or unread:
                yield unread or annotation
            else:
                every = {**annotation.arrays, **dict(zip(self.places, arrays, strict=True))}
                yield dataclasses.replace(annotation, arrays=dict(sorted(every.items())))


def carrying(source: Source, patterns: Mapping[str, str], images: Sequence[str]) -> Source:
    if not isinstance(source, ImageFiles):
        raise ShardwrightError(
            f"--arrays {min(patterns)} names a file for each image file, and the format {source.format} has none. In "
            "a Parquet file, name a column of lists instead."
        )
    return WithArrays(source, patterns, images)
