"""What all container formats share: claiming files, finding their partners, and referring to their images."""

import posixpath
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format import rows
from shardwright.format.manifest import MAX_LABEL_NUMBER
from shardwright.labels.annotation import Annotation
from shardwright.options.source import SourceOptions
from shardwright.sources import ages, row_annotations
from shardwright.sources.base import Access, Content, Source, Unread
from shardwright.sources.doubts import Doubt
from shardwright.sources.files import EXCLUDED, Blob, names
from shardwright.sources.files.archives import Archive
from shardwright.sources.formats import Format, Inventory, Reading, refuse_unused


@dataclass(frozen=True)
class ContainerFiles:
    """The files of a source that a format claims, and those around them."""

    path: str
    claimed: Sequence[Blob]
    lookup: Callable[[str], Blob | None]  # any file, by its path under the source
    excluded: Sequence[str] = ()  # the paths of further files that it would claim, but for --exclude
    task: str | None = None  # of the dataset being rebuilt, unless the user names another
    others: Sequence[str] = ()  # the paths of the files whose names say nothing

    def splits(self) -> list[str | None]:
        """The split of each claimed file. Excluding one file does not change the split of another."""
        return names.splits_of([*(blob.path for blob in self.claimed), *self.excluded])[: len(self.claimed)]

    def beside(self, blob: Blob, *file_names: str) -> Blob | None:
        """The first of the named files that lies in the blob's folder."""
        paths = (posixpath.normpath(posixpath.join(posixpath.dirname(blob.path), name)) for name in file_names)
        return next(filter(None, map(self.lookup, paths)), None)

    def partner(self, blob: Blob, role: str, *file_names: str) -> Blob:
        if found := self.beside(blob, *file_names):
            return found
        raise blob.error(f"has no {role} beside it. Put {file_names[0]} in the same folder.")

    def one_set(self, sets: Iterable[str], example: str) -> None:
        if len(distinct := sorted(set(sets))) > 1:
            raise ShardwrightError(
                f"{self.path} holds several datasets: {names.some(distinct, 8)}. Choose one, as in --files '{example}'."
            )

    def one_folder(self) -> None:
        folders = [posixpath.dirname(blob.path) for blob in self.claimed]
        self.one_set((f"{folder or '.'}/" for folder in folders), f"{max(folders)}/*")

    def merged_folders(self) -> list[Doubt]:
        """A warning if one split's shards lie in several folders, as two versions or variants of a dataset do."""
        folders: dict[str | None, set[str]] = {}
        for blob, split in zip(self.claimed, self.splits(), strict=True):
            folders.setdefault(split, set()).add(f"{posixpath.dirname(blob.path) or '.'}/")
        several = max(map(sorted, folders.values()), key=len)
        text = f"The shards in {names.some(several)} are read as one. Choose with --files."
        return [Doubt(text, ("--files",))] if len(several) > 1 else []


@dataclass(frozen=True)
class ContainerFormat(Format):
    open: Callable[[ContainerFiles, SourceOptions], "ContainerSource"]
    options: tuple[str, ...] = ()  # those that it can use; any other is refused

    def reading(self, inventory: Inventory, options: SourceOptions) -> Reading | None:
        tree, named = inventory.tree, inventory.claimed.get(self.name, [])
        # Only --format justifies opening every file whose name says nothing.
        unnamed = list(filter(self.starts, tree.blobs(inventory.unknown))) if options.format else []

        def make_source() -> Source:
            excluded = sorted(filter(self.claims, inventory.excluded))
            claimed, others = [*tree.blobs(named), *unnamed], [file.path for file in inventory.unknown]
            found = ContainerFiles(tree.path, claimed, tree.lookup, excluded, tree.context.task, others)
            usable = {"files", *self.options, *(["allow_outside"] if isinstance(tree, Archive) else [])}
            refuse_unused(options, usable, f"the {self.name} format")
            source = self.open(found, options)
            source.excluded = excluded
            return source

        paths = [*(file.path for file in named), *(blob.path for blob in unnamed)]
        return Reading(self.name, paths, make_source) if paths else None


class FallbackFormat(ContainerFormat):
    """A format whose files often lie beside another container as a second copy, so that it gives way to any other."""

    def reading(self, inventory: Inventory, options: SourceOptions) -> Reading | None:
        others = [file.path for name, files in inventory.claimed.items() if name != self.name for file in files]
        downloads = all(names.named_as_archive(path) and not path.lower().endswith(".tar") for path in others)
        if reading := super().reading(inventory, options):
            reading.spare = inventory.required != self.name and not downloads
        return reading


class ContainerSource(Source):
    """A source of containers. Each is one part to scan, and its name is the `file` of its references."""

    excluded: Sequence[str] = ()  # containers that are never opened, and have one row each in the index
    stamp_suffix = ""  # the options that change what the bytes mean, so that a rebuild with others reads them again

    def __init__(self, blobs: Iterable[Blob], splits: Iterable[str | None]) -> None:
        self.blobs = {blob.name: blob for blob in blobs}
        self.splits = dict(zip(self.blobs, splits, strict=True))
        self.access = Access(remote=any(storage.is_remote(blob.entry.path) for blob in self.blobs.values()))

    def parts(self) -> Iterator[Any]:
        return iter([*self.blobs, *self.excluded])

    def scan(self, part: str) -> Iterator[pa.Table]:
        if part in self.blobs:
            return (ages.add(chunk, ages.now(self.labelled_by(part).entry)) for chunk in self.chunks(part))
        return iter([rows.make(rows.REFERENCE, key=[names.as_unicode(part)], fate="excluded", reason=EXCLUDED)])

    def labelled_by(self, part: str) -> Blob:
        """The file that holds the labels of a container's images."""
        return self.blobs[part]

    @abstractmethod
    def chunks(self, part: str) -> Iterator[pa.Table]:
        """The references into one container."""

    def references(self, name: str, ids: Any, **columns: Any) -> pa.Table:
        """References into one container. The ids are its row numbers or member names."""
        entry = self.blobs[name].entry
        keys = pc.binary_join_element_wise(name, pa.array(ids).cast(pa.string()), ":")
        shared = {
            "given_split": self.splits[name],
            "stamp": entry.stamp + self.stamp_suffix,
            "modified": entry.modified,
        }
        return rows.make(rows.REFERENCE, key=keys, file=name, **{**shared, **columns})

    def numbered(self, name: str, labels: NDArray[Any]) -> dict[str, Any]:
        """The columns for label numbers, among which -1 is unlabelled."""
        top = len(self.classes) - 1 if self.classes else MAX_LABEL_NUMBER
        if len(wrong := labels[(labels < -1) | (labels > top)]):
            raise self.blobs[name].error(
                f"has the label {wrong[0]}, outside 0 to {top:,}. It is damaged, or not the format or the classes that "
                "it seems to be."
            )
        return {"class_name": pa.array(labels.astype(np.int64), mask=labels == -1), "numbered": True}

    def read(self, references: pa.Table) -> Iterator[Content | Unread]:
        start = 0
        for name, run in groupby(references["file"].to_pylist()):
            count = len(list(run))
            yield from self.blobs[name].guard(count, self.blocks(name, references.slice(start, count)))
            start += count

    def annotations(self, descriptions: Sequence[bytes]) -> Iterator[Annotation | Unread]:
        return row_annotations.annotations(descriptions)

    @abstractmethod
    def blocks(self, name: str, references: pa.Table) -> Iterator[Any]:
        """The contents of references into one container, in lists or arrays of bounded size."""


def no_labels(blob: Blob) -> Doubt:
    text = f"No labels go with {blob.name}, so its images are unlabelled (label -1)."
    return Doubt(text, kind="no labels", subject=blob.name)


def checked_classes(blob: Blob, classes: Sequence[str]) -> list[str]:
    """The names that a file gives. Namesakes, such as ImageNet's two cranes, are told apart by their number."""
    if not all(isinstance(name, str) for name in classes):
        raise blob.damaged("its class names are not text")
    seen: set[str] = set()
    unique = []
    for number, name in enumerate(classes):
        unique.append(f"{name} ({number})".strip() if name in seen or not name else name)
        seen.add(name)
    return unique
