"""Sources in which one file has the boxes of many images, as COCO's JSON and a table do."""

import contextlib
import functools
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from shardwright import storage
from shardwright.errors import ShardwrightError
from shardwright.format.splits import TRAIN
from shardwright.labels.annotation import Annotation
from shardwright.options.labels import label_tables
from shardwright.options.source import SourceOptions
from shardwright.sources import ages
from shardwright.sources.annotations.boxes.boxed_images import NO_ANNOTATION, BoxedImages, pack, unpack
from shardwright.sources.annotations.boxes.image_names import ImageNames, folder_of
from shardwright.sources.annotations.splits import OUTSIDE, folder_splits, most_held_out
from shardwright.sources.base import Unread
from shardwright.sources.files import Blob, File, Tree, names
from shardwright.sources.layouts.images import LabelledFile
from shardwright.sources.tables.matching import split_of_name


class Catalogue(NamedTuple):
    path: str  # under the source, or whole if it lies elsewhere
    split: str | None = None  # from --labels SPLIT=

    @classmethod
    def given(cls, tree: Tree, options: SourceOptions) -> list["Catalogue"]:
        return [cls(path.removeprefix(f"{tree.path}/"), split) for split, path in label_tables(options.labels)]

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def blob(self, tree: Tree) -> Blob:
        if not names.leaves_source(self.path):
            blob = tree.lookup(self.path)
        else:
            blob = (entry := storage.stat(self.path)) and Blob.of(entry, names.as_unicode(self.name))
        if not blob:
            whole = self.path if names.leaves_source(self.path) else storage.join(tree.path, self.path)
            raise ShardwrightError(f"There is no file {whole}. Check SOURCE and --labels.")
        return blob


class ImageEntry(NamedTuple):
    """What a catalogue says about one image."""

    name: str  # of the image, as it is written. Empty for objects whose image the file does not list
    place: str  # in the file, such as "line 4" or "image 17"
    annotation: Callable[[], Annotation]
    problem: str | None = None  # why the image is rejected
    split: str | None = None
    group: str | None = None
    features: bytes | None = None


class _Claim(NamedTuple):
    catalogue: Catalogue
    entry: ImageEntry
    split: str | None


def _alike(one: ImageEntry, other: ImageEntry) -> bool:
    def boxes(entry: ImageEntry) -> list[str]:
        return sorted(repr((item.label, item.box, item.ignore, item.extra)) for item in entry.annotation().objects)

    return one.features == other.features and boxes(one) == boxes(other)


class Catalogued(BoxedImages):
    """It is one part, since an image may be in several catalogues or in none. One worker holds the images' names."""

    lone_name_is_split = True  # whether the only catalogue's name gives its split, as that of several does
    watches_its_files = True

    def __init__(self, tree: Tree, options: SourceOptions, catalogues: Sequence[Catalogue]) -> None:
        super().__init__(tree, options)
        self.catalogues, self.chosen = list(catalogues), bool(options.labels)
        self.remarks.label_files = {names.as_unicode(catalogue.path): True for catalogue in catalogues}

    @abstractmethod
    def entries(self, blob: Blob) -> contextlib.AbstractContextManager[list[ImageEntry]]:
        """Their annotations can be had until the context ends."""

    @abstractmethod
    def is_catalogue(self, blob: Blob) -> bool:
        """Whether a further file of a catalogue's name is one too."""

    def parts(self) -> Iterator[list[Catalogue]]:
        yield self.catalogues

    def _with_namesakes(self, catalogues: list[Catalogue], files: dict[str, File]) -> list[Catalogue]:
        """Recognition sees only some folders, and each of hundreds may have its own _annotations.coco.json."""
        known, named = {c.path for c in catalogues}, {c.name for c in catalogues if not self.chosen}
        more = [Catalogue(path) for path in sorted(files) if path.rpartition("/")[2] in named and path not in known]
        more = [c for c in more if not (names.is_clutter(c.path) or self.tree.left_out(c.path))]
        return [*catalogues, *(catalogue for catalogue in more if self.is_catalogue(catalogue.blob(self.tree)))]

    def _named_splits(self, catalogues: list[Catalogue]) -> list[str | None]:
        inside = folder_splits(folder_of(c.path) for c in catalogues if not names.leaves_source(c.path))
        by_name = self.lone_name_is_split or len(catalogues) > 1
        return [
            c.split or (split_of_name(c.name) if by_name else None) or inside.get(folder_of(c.path)) for c in catalogues
        ]

    def scan(self, part: list[Catalogue]) -> Iterator[pa.Table]:
        files = {file.path: file for file in self.tree.listing()}
        catalogues = self._with_namesakes(part, files)
        with contextlib.ExitStack() as held:
            blobs = {catalogue: catalogue.blob(self.tree) for catalogue in catalogues}
            claims, strays = self._claims(blobs, files, held)
            by_folder = folder_splits({folder_of(path) for path in claims})
            has_train = any(claim.split == TRAIN for found in claims.values() for claim in found)
            used = {catalogue.path for catalogue in catalogues}
            labelled = (
                self._labelled(file, claims.get(path, []), by_folder.get(folder_of(path), OUTSIDE), has_train)
                for path, file in files.items()
                if path not in used
            )
            for some in self.in_parts(labelled):
                descriptions = (entry and pack(entry.annotation()) for _, entry in some)
                items = [item for item, _ in some]
                yield from self.references(items, descriptions, self._ages(items, claims, blobs))
        for items in self.in_parts(strays):
            yield from self.references(items, [None] * len(items), [None] * len(items))

    def _ages(
        self, items: list[LabelledFile], claims: dict[str, list[_Claim]], blobs: dict[Catalogue, Blob]
    ) -> Iterator[float | None]:
        """Of the catalogues that name each image. One that none names may have dropped out of any."""

        @functools.cache
        def age(catalogue: Catalogue) -> float | None:
            return ages.now(blobs[catalogue].entry)

        for item in items:
            naming = [claim.catalogue for claim in claims.get(item.file.path, ())]
            yield ages.youngest(map(age, naming or blobs)) if self.is_image(item.file) else None

    def _claims(
        self, blobs: dict[Catalogue, Blob], files: dict[str, File], held: contextlib.ExitStack
    ) -> tuple[dict[str, list[_Claim]], list[LabelledFile]]:
        """The entries of each image, and a row for each entry that has no image."""
        paths = [path for path, file in files.items() if self.is_image(file)]
        images, claims = ImageNames(paths, self.tree.left_out), defaultdict[str, list[_Claim]](list)
        strays: dict[str, LabelledFile] = {}
        example, catalogues = "", list(blobs)
        for catalogue, split in zip(catalogues, self._named_splits(catalogues), strict=True):
            entries = held.enter_context(self.entries(blobs[catalogue]))
            example = example or next((f"{entry.name!r} in {catalogue.path}" for entry in entries if entry.name), "")
            found = images.find(
                [entry.name for entry in entries], catalogue.path, split or split_of_name(catalogue.name)
            )
            for entry, meant in zip(entries, found, strict=True):
                if len(meant) == 1:
                    claims[meant[0]].append(_Claim(catalogue, entry, entry.split or split))
                    continue
                if meant:
                    fate, reason = "rejected", f"several images: {entry.name!r} may be {names.some(meant)}"
                else:
                    problem = f"there is no image {entry.name!r}" if entry.name else entry.problem
                    fate, reason = "skipped", f"unpaired: {problem}"
                item = self.without_image(catalogue.path, entry.place, reason, fate)
                strays[item.file.path] = item
        if not claims:
            raise ShardwrightError(
                f"No annotation names one image under {self.tree.path}{f', such as {example}' if example else ''}. The "
                f"images there are: {names.some(paths, 2)}. Check SOURCE, or write the images' paths in the "
                "annotations. To build the images without them, give --format folders."
            )
        return claims, list(strays.values())

    def _labelled(
        self, file: File, claims: list[_Claim], folder_split: str | None, has_train: bool
    ) -> tuple[LabelledFile, ImageEntry | None]:
        if not claims:
            return LabelledFile(file.with_fate("skipped", NO_ANNOTATION) if self.is_image(file) else file), None
        split = most_held_out(given) if (given := [claim.split for claim in claims if claim.split]) else None
        catalogue, entry, _ = next(claim for claim in claims if claim.split == split)
        if not split and folder_split not in (None, OUTSIDE):
            split = folder_split
        elif not split and has_train:  # beside train.json, extra.json is a split of its own
            split = names.own_split(catalogue.name)
        elif not split and folder_split == OUTSIDE:
            file = file.with_fate("skipped", OUTSIDE)
        for other in claims:
            where = f"{other.catalogue.path} {other.entry.place}"
            if other.entry.problem:
                file = file.with_fate("rejected", f"damaged annotation: {where}: {other.entry.problem}")
            elif other.entry is not entry and not _alike(entry, other.entry):
                file = file.with_fate(
                    "rejected", f"annotations that disagree: {catalogue.path} {entry.place} and {where}"
                )
        return LabelledFile(file, None, split, entry.group, entry.features), None if file.fate else entry

    def annotations(self, descriptions: Sequence[bytes]) -> Iterator[Annotation | Unread]:
        return map(unpack, descriptions)
