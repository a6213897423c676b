"""Image files in a folder or an archive, labelled by their folders, by their names, or not at all."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from shardwright import storage
from shardwright.errors import ShardwrightError, brief
from shardwright.format import rows
from shardwright.options.source import SourceOptions
from shardwright.sources import ages
from shardwright.sources.base import Access, Content, Source, Unread
from shardwright.sources.doubts import Doubt, lookalikes
from shardwright.sources.files import File, Folder, Tree, names
from shardwright.sources.layouts.companions import mask_doubts
from shardwright.sources.layouts.levels import LayoutFinder
from shardwright.sources.layouts.survey import Survey
from shardwright.sources.limits import PART_FILES, file_chunks

Item = TypeVar("Item")

_PATTERN_SAMPLE = 10_000  # names of each split in a bucket, on which --label-pattern is tried before the scan


class LabelledFile(NamedTuple):
    file: File
    class_name: str | None = None
    given_split: str | None = None
    group: str | None = None
    features: bytes | None = None


class ImageFiles(Source):
    """A file an image. Listing gives only the names, and the workers that scan them find their sizes and stamps."""

    watches_its_files = False  # the scan gives the ages of its label files, so it has no `shared_files`

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.access = self.access._replace(remote=storage.is_remote(tree.path), streamed=not tree.seekable)

    def in_parts(self, items: Iterable[Item], size: int = PART_FILES) -> Iterator[list[Item]]:
        items = iter(items)
        return iter(lambda: list(islice(items, size if self.tree.seekable else None)), [])

    def chunks(self, labelled: Sequence[LabelledFile]) -> Iterator[pa.Table]:
        files, *labels = zip(*labelled, strict=True)
        columns: dict[str, Any] = dict(zip(File._fields, zip(*files, strict=True), strict=True))
        # A table's row that has no file comes as its whole key, marked by a slash at the end.
        keys = [path[:-1] if path.endswith("/") else self.tree.key_prefix + path for path in columns.pop("path")]
        columns["reason"] = [reason and brief(reason) for reason in columns["reason"]]
        columns.update(zip(LabelledFile._fields[1:], labels, strict=True))
        columns["file"] = [self.tree.holder(file.path) for file in files]
        table = rows.make(rows.REFERENCE, key=[names.as_unicode(key) for key in keys], numbered=False, **columns)
        for _, run in groupby(range(len(table)), columns["file"].__getitem__):
            held = list(run)
            for span in file_chunks([columns["size"][row] for row in held], self.tree.seekable):
                yield table.take(held[span])  # a slice would pickle the whole table

    def described_chunks(
        self, labelled: Sequence[LabelledFile], descriptions: Iterable[bytes | None], file_ages: Iterable[float | None]
    ) -> Iterator[pa.Table]:
        """The chunks, with each annotation's description and age. Those are taken a chunk at a time."""
        descriptions, file_ages = iter(descriptions), iter(file_ages)
        for chunk in self.chunks(labelled):
            described = rows.put(chunk, annotation=pa.array(list(islice(descriptions, len(chunk))), pa.binary()))
            yield ages.add(described, list(islice(file_ages, len(chunk))))

    def read(self, references: pa.Table) -> Iterator[Content | Unread]:
        return self.tree.read(references)


class LabelledByPath(ImageFiles):
    access = Access(paired=False)

    def __init__(self, tree: Tree, options: SourceOptions) -> None:
        super().__init__(tree)
        self._in_bucket = isinstance(tree, Folder) and self.access.remote
        self.pattern = re.compile(options.label_pattern) if options.label_pattern else None
        survey = Survey(tree)
        masks = mask_doubts(survey, options.layout, classed=not self.pattern)
        finder = LayoutFinder(survey, classed=not self.pattern)
        self.layout = finder.find(options.layout)
        self.remarks.doubts = [*self.layout.warnings, *masks]
        self.remarks.summary = finder.summary(self.layout)
        self.unlabelled: set[str | None] = set()
        if self.pattern:
            self._try_pattern(self.pattern)

    def _try_pattern(self, pattern: re.Pattern[str]) -> None:
        """A split in which no name has a label is unlabelled. Elsewhere such a name is a reject."""
        labels: dict[str | None, set[str | None]] = {}
        example = ""
        place = functools.cache(self.layout.place)
        levels = self.layout.levels
        for prefix in self._descend("", levels.index("split") + 1 if "split" in levels else 0):
            seen, labelled = 0, False
            for file in self._files(prefix):
                folder, _, name = file.path.rpartition("/")
                no_image = file.fate or names.is_clutter(file.path) or names.named_as_side_file(name)
                if not no_image and (meaning := place(folder)):
                    label = self._label_in(name)
                    labels.setdefault(meaning.split, set()).add(label)
                    example, seen, labelled = example or name, seen + 1, labelled or bool(label)
                if self._in_bucket and labelled and seen >= _PATTERN_SAMPLE:
                    break
        classes = {label for found in labels.values() for label in found if label}
        if not classes:
            raise ShardwrightError(
                f"--label-pattern {pattern.pattern!r} finds no label in any file name under {self.tree.path}, such as "
                f"{example!r}. It is searched in the name alone, without the folders."
            )
        self.unlabelled = {split for split, found in labels.items() if found == {None}}
        for split in sorted(map(str, self.unlabelled)):
            text = f"No name in the {split} split matches --label-pattern, so it is unlabelled."
            self.remarks.doubts.append(Doubt(text, ("--label-pattern",), kind="unlabelled split", subject=split))
        self.remarks.doubts += lookalikes(classes)

    def _label_in(self, name: str) -> str | None:
        match = self.pattern and self.pattern.search(unicodedata.normalize("NFC", names.as_unicode(name)))
        return (match[1] or None) if match else None

    def parts(self) -> Iterator[list[File]]:
        return self.in_parts(self.tree.listing())

    def _descend(self, folder: str, depth: int) -> Iterator[str | list[File]]:
        """A bucket's folders at that depth, and the stray files above them. Any other tree stays whole."""
        if not (depth and self._in_bucket) or folder in self.layout.exceptions:
            yield folder
            return
        files, folders = self.tree.children(folder)
        yield from self.in_parts(files)
        for name in folders:
            yield from self._descend(f"{folder}{name}/", depth - 1)

    def _files(self, prefix: str | list[File]) -> Iterable[File]:
        return self.tree.listing(prefix) if isinstance(prefix, str) else prefix

    def scan(self, part: list[File]) -> Iterator[pa.Table]:
        place = functools.cache(self.layout.place)
        labelled = []
        for file in self.tree.describe(part):
            folder, _, name = file.path.rpartition("/")
            if file.fate == "skipped" or not (found := place(folder)):
                labelled.append(LabelledFile(file.with_fate("skipped", "outside the class or split folders")))
                continue
            split, label = found
            if self.pattern and not (label := self._label_in(name)) and split not in self.unlabelled:
                file = file.with_fate("rejected", "no label: the name does not match --label-pattern")
            labelled.append(LabelledFile(file, label, split))
        return self.chunks(labelled)
