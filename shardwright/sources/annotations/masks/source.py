"""Image files, each with a mask: in a folder of its own, beside the image, or outside the source."""

import dataclasses
import json
import posixpath
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from shardwright.errors import ShardwrightError
from shardwright.images.reject import Unreadable
from shardwright.labels.annotation import Annotation
from shardwright.labels.tasks.masks import ClassMasks
from shardwright.options.source import SourceOptions
from shardwright.sources.annotations import side_files
from shardwright.sources.annotations.masks import pairs, tables
from shardwright.sources.annotations.masks.class_table import ClassTable, read_class_table
from shardwright.sources.annotations.masks.coding import Coding, find_coding
from shardwright.sources.annotations.masks.pixels import MaskFile, read_mask
from shardwright.sources.annotations.side_files import SideFile
from shardwright.sources.annotations.splits import OUTSIDE, UNLISTED, folder_splits
from shardwright.sources.base import Unread
from shardwright.sources.doubts import Doubt
from shardwright.sources.files import File, Tree, names
from shardwright.sources.layouts.images import ImageFiles, LabelledFile
from shardwright.sources.layouts.levels import find_layout
from shardwright.sources.layouts.survey import spread
from shardwright.sources.limits import MAX_IMAGE_BYTES, too_large

_APART = "--masks"  # stands for the folder of masks that lie outside the source, in their paths and keys
_NO_IMAGE = "unpaired: no image goes with this mask"
_FIRST_SAMPLE, _WHOLE_SAMPLE = 16, 400  # masks. The second is reached only if most are blank, or all hold 0 and 1


class MaskPlace(NamedTuple):
    """Which files are masks."""

    globs: Sequence[str] = ()  # those to read
    others: Sequence[str] = ()  # those that are no images either
    apart: Tree | None = None  # holds nothing but the masks


class _Item(NamedTuple):
    image: LabelledFile
    mask: File | None = None


def _usable(tree: Tree, files: Sequence[File]) -> list[File]:
    return [file for file in files if not (names.is_clutter(file.path) or tree.left_out(file.path))]


class _Join:
    """Holds every file's name in memory."""

    def __init__(self, tree: Tree, place: MaskPlace, options: SourceOptions) -> None:
        self.tree, self.options, self.files = tree, options, list(tree.listing())
        usable = _usable(tree, self.files)
        self.side_files = [file for file in usable if names.named_as_side_file(file.path)]
        candidates = {file.path: file for file in usable if tree.named_as_image(file.path)}
        self.roles = pairs.roles(candidates, place.globs)
        self.others = pairs.roles(candidates, place.others).keys() - self.roles.keys()
        self.mask_files = {path: candidates[path] for path in self.roles}
        if place.apart:
            listed = (f for f in place.apart.listing() if names.named_as_image(f.path) and not names.is_clutter(f.path))
            self.mask_files = {f"{_APART}/{file.path}": file for file in listed}
            self.roles = pairs.roles(self.mask_files, [_APART])
        self.images = images = [path for path in candidates if path not in self.roles and path not in self.others]
        self.masks, self.passed_over = pairs.pair(images, self.roles)
        if not self.masks:
            raise ShardwrightError(
                f"{tree.path}: no mask is named after an image. The masks are {names.some(self.roles, 2) or 'none'}, "
                f"and the images {names.some(images, 2) or 'none'}. Rename them, or check --masks."
            )
        self.splits, self.no_split, self.lists, self.warnings = self._splits()

    def _splits(self) -> tuple[dict[str, str | None], str, list[str], list[Doubt]]:
        """Each image's split, the reason for leaving out one that has none, the lists that were used, and warnings."""
        if self.options.layout:
            layout = find_layout(self.tree, self.options.layout, classed=False)
            places = {image: layout.place(posixpath.dirname(image)) for image in self.masks}
            return {image: place.split for image, place in places.items() if place}, OUTSIDE, [], []
        # Where the images lie in one folder, the masks may still be sorted by split.
        for folders in (self.masks.keys(), self.masks.values()):
            named = folder_splits(set(map(posixpath.dirname, folders)))
            if len(set(named.values())) > 1:
                break
        else:
            listed, lists, warnings = tables.listed_splits(self.tree, self.side_files, self.images)
            if lists:
                return {**listed}, UNLISTED, lists, warnings
            named = folder_splits(set(map(posixpath.dirname, folders := self.masks.keys())))
        own = zip(self.masks, map(posixpath.dirname, folders), strict=True)
        return {image: named[folder] for image, folder in own if folder in named}, OUTSIDE, [], []

    def items(self) -> Iterator[_Item]:
        """Every input. A mask is one too, and the index says whose it is."""
        owners = {mask: image for image, mask in self.masks.items()}
        orphans = {path: role for path, role in self.roles.items() if path not in owners}
        excluded = [f.path for f in self.files if self.tree.left_out(f.path) and self.tree.named_as_image(f.path)]
        reasons = dict.fromkeys(orphans, _NO_IMAGE)
        reasons |= dict.fromkeys(pairs.partnered(excluded, orphans) if excluded else (), "a mask: of an excluded image")
        reasons |= dict.fromkeys((*self.others, *self.passed_over), "a mask: of a kind that is not read")
        reasons |= {mask: f"a mask: of {image}" for mask, image in owners.items()}
        placed = set(self.images) if self.lists else self.masks  # VOC has masks only for the images that it lists
        for file in self.files:
            if file.path in reasons:
                yield _Item(LabelledFile(file.with_fate("skipped", reasons.pop(file.path))))
            elif file.path in placed and file.path not in self.splits:
                yield _Item(LabelledFile(file.with_fate("skipped", self.no_split)))
            else:
                mask = self.mask_files.get(self.masks.get(file.path, ""))
                yield _Item(LabelledFile(file, given_split=self.splits.get(file.path)), mask)
        for path, reason in reasons.items():  # outside the source, where only a fault is worth a row
            if reason == _NO_IMAGE:
                key = path.replace(f"{_APART}/", "masks:", 1)
                yield _Item(LabelledFile(File(f"{key}/", fate="skipped", reason=reason)))


class MaskedImages(ImageFiles):
    """The join runs on the driver for its errors and warnings, and again on a worker, since it is too big to pickle."""

    task, numbered_annotations = ClassMasks(), True

    def __init__(self, tree: Tree, place: MaskPlace, options: SourceOptions) -> None:
        super().__init__(tree)
        self.place, self.options, self.mask_tree = place, options, place.apart or tree
        join = _Join(tree, place, options)
        self.table = self._class_table(join)
        self.coding = self._coding([join.mask_files[path] for path in sorted(join.masks.values())])
        self.classes = self.table.classes if self.table else [f"gray {level}" for level in self.coding.levels] or None
        self.annotation_method = repr((self.coding.method, self.table and self.table.meaning))
        self.remarks.doubts = [*join.warnings, *([] if options.mask_255 else self.coding.doubts(self.table))]
        self.remarks.label_files = dict.fromkeys([*([self.table.path] if self.table else []), *join.lists], True)
        self.remarks.summary = f"{self.coding.summary()}, as in {names.some(islice(join.masks.values(), 1))}"
        if splits := names.splits_summary(join.splits.values()):
            self.remarks.summary += f"; {splits}"

    def _class_table(self, join: _Join) -> ClassTable | None:
        if self.options.labels:
            return read_class_table(tables.given_table(self.tree, self.options.labels))
        found, apart = tables.find_class_table(self.tree, join.side_files), self.place.apart
        return found or (tables.find_class_table(apart, apart.children("")[0]) if apart else None)

    def _coding(self, masks: list[File]) -> Coding:
        """The dataset's own, unless the user has changed what it was decided from. Even then 255 keeps its meaning."""
        before, asked = self.tree.context.kept_reading, self.options.mask_255
        kept = Coding(**before["coding"]) if before.get("coding") and before["masks"] == self.options.masks else None
        table = xxhash.xxh3_64_hexdigest(self.table.meaning.encode()) if self.table else None
        if kept is None or before["table"] != table or asked not in (None, before["asked"], kept.reading_of_255):
            kept = find_coding(self._sample(masks), self.table, asked or (kept.reading_of_255 if kept else None))
        elif kept.kind == "indices" and not (kept.lone_white or kept.seen):  # formats 1 and 2 left that open
            fresh = find_coding(self._sample(masks), self.table, asked) or kept
            kept = dataclasses.replace(kept, lone_white="foreground" if fresh.kind == "binary" else fresh.lone_white)
        coding = kept and dataclasses.asdict(kept)
        self.reading: dict[str, Any] = {"coding": coding, "masks": self.options.masks, "table": table}
        self.reading |= {"asked": asked or before.get("asked"), "globs": list(self.place.globs)}
        by_colour = self.table and 0 in self.table.colours
        if kept or asked == "foreground":
            return kept or Coding("binary")
        several_classes = self.table and len(self.table.classes) > 2
        return Coding(
            "colours" if by_colour else "indices", lone_white=asked or (None if several_classes else "foreground")
        )

    def _sample(self, masks: list[File]) -> Iterator[tuple[str, MaskFile]]:
        some = list(dict.fromkeys([*spread(masks, _FIRST_SAMPLE), *spread(masks, _WHOLE_SAMPLE)]))
        step = _FIRST_SAMPLE if self.mask_tree.seekable else len(some)
        for start in range(0, len(some), step):
            described = side_files.describe(self.mask_tree, some[start : start + step])
            files = [file for file in described if file and file.size <= MAX_IMAGE_BYTES]
            for file, mask in zip(files, self._read(files), strict=True):
                if isinstance(mask, MaskFile):
                    yield file.path, mask

    def _read(self, files: Sequence[SideFile]) -> Iterator[MaskFile | Unread]:
        for file, content in zip(files, side_files.read(self.mask_tree, files), strict=True):
            try:
                yield content if isinstance(content, Unread) else read_mask(content, self.tree.context.max_pixels)
            except Unreadable as error:
                yield _unreadable(file, error)

    def parts(self) -> Iterator[list[_Item]]:
        return self.in_parts(_Join(self.tree, self.place, self.options).items())

    def scan(self, part: list[_Item]) -> Iterator[pa.Table]:
        files = self.tree.describe([item.image.file for item in part])
        wanted = [item.mask for item, file in zip(part, files, strict=True) if item.mask and not file.fate]
        masks = dict(zip(wanted, side_files.describe(self.mask_tree, wanted), strict=True))
        labelled, descriptions, mask_ages = [], list[bytes | None](), list[float | None]()
        for item, file in zip(part, files, strict=True):
            if not (mask := item.mask and masks.get(item.mask)):
                file = file.with_fate("skipped", "unpaired: no mask goes with this image")
            elif mask.size > MAX_IMAGE_BYTES:
                file = file.with_fate("rejected", f"bad mask: {mask.path} is {too_large(mask.size)}")
            labelled.append(item.image._replace(file=file))
            descriptions.append(side_files.as_json(mask.description) if mask and not file.fate else None)
            mask_ages.append(side_files.age(self.mask_tree, item.mask, mask) if item.mask in masks else None)
        return self.described_chunks(labelled, descriptions, mask_ages)

    def annotations(self, descriptions: Sequence[bytes]) -> Iterator[Annotation | Unread]:
        files = [SideFile(*json.loads(description)) for description in descriptions]
        for file, mask in zip(files, self._read(files), strict=True):
            try:
                yield mask if isinstance(mask, Unread) else self.coding.annotation(mask, self.table)
            except Unreadable as error:
                yield _unreadable(file, error)


def _unreadable(file: SideFile, error: Unreadable) -> Unread:
    return Unread("rejected", f"bad mask: {names.as_unicode(file.path)}: {error}")
