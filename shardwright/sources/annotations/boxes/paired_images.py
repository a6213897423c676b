"""Sources in which each image has a file of its own boxes, as in Pascal VOC and YOLO."""

import json
import re
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import ClassVar, NamedTuple

import pyarrow as pa

from shardwright.errors import BuildFailure, ShardwrightError
from shardwright.format.splits import TRAIN
from shardwright.labels.annotation import Annotation
from shardwright.options.source import SourceOptions
from shardwright.sources import ages
from shardwright.sources.annotations import side_files
from shardwright.sources.annotations.boxes.boxed_images import NO_ANNOTATION, BoxedImages
from shardwright.sources.annotations.boxes.image_names import ImageNames, folder_of, stem_of
from shardwright.sources.annotations.boxes.partners import partners
from shardwright.sources.annotations.side_files import SideFile
from shardwright.sources.annotations.splits import OUTSIDE, UNLISTED, SplitList, folder_splits, merge_lists
from shardwright.sources.base import Unread
from shardwright.sources.doubts import Doubt
from shardwright.sources.files import File, Tree, names
from shardwright.sources.files.trees import NOT_AN_IMAGE
from shardwright.sources.layouts.images import LabelledFile
from shardwright.sources.layouts.survey import Survey, spread
from shardwright.sources.limits import MAX_BOXES_BYTES

_HEAD = 2**16  # bytes
_LOOKED_AT, _ENOUGH_WRONG = 200, 8  # files, in recognition
_MASKS = re.compile(r"(^|/)Segmentation(Class|Object)[^/]*/", re.IGNORECASE)
_NOTES = re.compile(r"(readme|licen[cs]e|classes|labels|train(val)?|val(id)?|test)(\..*)?", re.IGNORECASE)


class Item(NamedTuple):
    image: LabelledFile
    sides: Sequence[File] = ()  # its annotation, and then any file that goes with that


@dataclass
class Pairing:
    """The whole source by name. The driver makes it for its errors and warnings, and one worker for the parts."""

    files: dict[str, File]
    images: list[str]
    partners: dict[str, list[str]]
    used: set[str] = field(default_factory=set)  # further files that are read, and so get no row
    strays: list[LabelledFile] = field(default_factory=list)
    warnings: list[Doubt] = field(default_factory=list)


def sampled_evidence(
    survey: Survey, ending: str, usual: str, looks_right: Callable[[bytes], bool | None]
) -> tuple[str, float] | None:
    """A file that is named after an image and looks right, and the share of the sampled images that have a partner.

    `looks_right` gives None for a file with no objects, which most of a set may be.
    """
    sides = {f.path: f for files in survey.sample.values() for f in files if f.path.lower().endswith(ending)}
    if not sides:
        return None
    images = [file.path for at, files in survey.sampled_images.items() if not _MASKS.search(at) for file in files]
    paired = partners(images, sides, usual)
    wrong = 0
    for path in spread([found[0] for found in paired.values()], _LOOKED_AT):
        try:
            right = looks_right(blob.head(_HEAD)) if (blob := survey.tree.blob(sides[path])) else False
        except (ShardwrightError, BuildFailure):  # the scan names a file that cannot be read
            right = False
        if right:
            return path, len(paired) / len(images)
        if (wrong := wrong + (right is False)) == _ENOUGH_WRONG:
            break
    return None


class PairedImages(BoxedImages):
    ending: ClassVar[str]
    usual: ClassVar[str]  # the name of the folder in which the format keeps its files

    def __init__(self, tree: Tree, options: SourceOptions) -> None:
        super().__init__(tree, options)
        pairing = self._pair()
        images = (item.image for item in self._items(pairing))
        self.remarks.summary = names.splits_summary(image.given_split for image in images if not image.file.fate)
        self.remarks.doubts += pairing.warnings

    @abstractmethod
    def parse(self, contents: Sequence[bytes]) -> Annotation:
        """From the contents of an item's `sides`. A ValueError says what is wrong with them."""

    @abstractmethod
    def splits(self, pairing: Pairing) -> Mapping[str, str | None]:
        """Each image's split, which may be None. For one that is left out it is OUTSIDE or UNLISTED."""

    def backgrounds(self, pairing: Pairing, splits: Mapping[str, str | None]) -> set[str]:
        """The images that need no file to say that they have no objects."""
        return set()

    def companions(self, pairing: Pairing) -> Mapping[str, str]:
        """For some annotations, a further file that `parse` needs."""
        return {}

    def _pair(self) -> Pairing:
        files = {file.path: file for file in self.tree.listing()}
        images = [path for path, file in files.items() if self.is_image(file) and not _MASKS.search(path)]
        sides = [path for path in files if self._is_side(path) and not self.tree.left_out(path)]
        # An excluded image keeps its file, which is then no stray, but only if no other image wants that file.
        paired = partners(images, sides, self.usual)
        if self.tree.context.excluded:
            kept = partners((path for path in images if not self.tree.left_out(path)), sides, self.usual)
            taken = {side for found in kept.values() for side in found}
            paired = {image: found for image, found in paired.items() if taken.isdisjoint(found)} | kept
        if not paired:
            raise ShardwrightError(
                f"No {self.ending} file under {self.tree.path} is named after an image, such as "
                f"{names.some(images, 1)}. Check SOURCE, --exclude and --format."
            )
        return Pairing(files, images, paired)

    def _is_side(self, path: str) -> bool:
        return path.lower().endswith(self.ending) and not names.is_clutter(path)

    def by_folder(self, pairing: Pairing) -> dict[str, str | None]:
        found = folder_splits({folder_of(image) for image in pairing.images})
        annotated = {found.get(folder_of(image)) for image in pairing.partners}
        return {image: found.get(folder_of(image), OUTSIDE if TRAIN in annotated else None) for image in pairing.images}

    def by_lists(self, pairing: Pairing, lists: Sequence[tuple[str, str]], root: str = "") -> dict[str, str | None]:
        """The splits that lists, each a path and a split, give the images under `root`. Empty if they name none."""
        images = [image for image in pairing.images if lists and image.startswith(root)]
        known = ImageNames(images, self.tree.left_out)
        matched: list[SplitList] = []
        strays = []
        for path, split in lists:
            blob = self.tree.lookup(path)
            lines = [line for line in (blob.lines() if blob else ()) if not line.startswith("# ")]
            # A line may go on with the annotation's path or a flag.
            found = known.find([*lines, *(line.split()[0] for line in lines)], path, split)
            meant = [whole or first for whole, first in zip(found, found[len(lines) :], strict=False)]
            matched.append(SplitList(path, split, [image for paths in meant for image in paths]))
            for line in dict.fromkeys(line for line, paths in zip(lines, meant, strict=True) if not paths):
                strays.append(self.without_image(path, line, f"unpaired: there is no image {line!r}"))
        # trainval.txt adds to train only what the list for validation lacks.
        held_out = {image for found in matched if found.split == "validation" for image in found.entries}
        for listed in matched:
            if stem_of(listed.path).lower() == "trainval":
                listed.entries[:] = [image for image in listed.entries if image not in held_out]
        splits, overlaps = merge_lists(matched)
        if not splits:
            unused = f"No line of {names.some(path for path, _ in lists)} names an image, so no split comes from there."
            pairing.warnings += [Doubt(unused, kind="unused lists", subject=lists[0][0])] if strays else []
            return {}
        pairing.used.update(path for path, _ in lists)
        pairing.strays += strays
        pairing.warnings += overlaps
        return {image: splits.get(image, UNLISTED if TRAIN in splits.values() else None) for image in images}

    def lists_in(self, pairing: Pairing, folder: str) -> list[tuple[str, str]]:
        """The files such as train.txt directly in a folder, each with its split."""
        paths = (path for path in pairing.files if path.startswith(folder) and path.lower().endswith(".txt"))
        found = {path: path[len(folder) : -4].lower().replace("trainval", TRAIN) for path in paths}
        taken = {side for sides in pairing.partners.values() for side in sides}
        return [
            (path, split)
            for path, stem in sorted(found.items())
            if stem.isalpha() and (split := names.split_in(stem)) and path not in taken and not self.tree.left_out(path)
        ]

    def _items(self, pairing: Pairing) -> Iterator[Item]:
        splits, companions = self.splits(pairing), self.companions(pairing)
        backgrounds, owners = self.backgrounds(pairing, splits), defaultdict[str, list[str]](list)
        for image, found in pairing.partners.items():
            for side in found:
                owners[side].append(image)
        folders = Counter(map(folder_of, owners))
        used = {
            *pairing.used,
            *owners,
            *companions.values(),
            *(p for p, read in self.remarks.label_files.items() if read),
        }
        for path, file in pairing.files.items():
            if path in splits:
                sides, split = pairing.partners.get(path, []), splits[path]
                if split in (OUTSIDE, UNLISTED):
                    file, split = file.with_fate("skipped", str(split)), None
                elif not (sides or path in backgrounds):
                    file = file.with_fate("skipped", NO_ANNOTATION)
                elif len(sides) > 1:
                    file = file.with_fate("rejected", f"several annotations: {names.some(sides)}")
                elif sides and len(others := owners[sides[0]]) > 1:
                    file = file.with_fate("rejected", f"several images: {sides[0]} may be for {names.some(others)}")
                sides = [] if file.fate else [*sides, *filter(None, map(companions.get, sides))]
                yield Item(LabelledFile(file, None, split), [pairing.files[side] for side in sides])
            elif path not in used:
                yield Item(LabelledFile(self._unused(file, folder_of(path) in folders)))
        yield from map(Item, pairing.strays)

    def _unused(self, file: File, among_annotations: bool) -> File:
        folder, _, name = file.path.rpartition("/")
        if names.is_clutter(file.path):
            return file
        if _MASKS.search(file.path):
            return file.with_fate("skipped", "a mask that is not read")
        at_home = among_annotations or self.usual in folder.lower().split("/")
        if at_home and self._is_side(name) and not _NOTES.fullmatch(name):
            return file.with_fate("skipped", "unpaired: there is no image of this name")
        return file.with_fate("skipped", NOT_AN_IMAGE)

    def parts(self) -> Iterator[list[Item]]:
        return self.in_parts(self._items(self._pair()))

    def scan(self, part: list[Item]) -> Iterator[pa.Table]:
        described = iter(side_files.describe(self.tree, [side for item in part for side in item.sides]))
        images, descriptions, file_ages = [], [], []
        for image, sides in part:
            found = list(islice(described, len(sides)))
            for listed, side in zip(sides, found, strict=True):
                if not side or side.size > MAX_BOXES_BYTES:
                    problem = f"has over {MAX_BOXES_BYTES:,} bytes" if side else "is a broken link, or is gone"
                    reason = f"damaged annotation: {names.as_unicode(listed.path)} {problem}"
                    image = image._replace(file=image.file.with_fate("rejected", reason))
            images.append(image)
            descriptions.append(side_files.as_json([side and side.description for side in found]))
            file_ages.append(ages.youngest(map(partial(side_files.age, self.tree), sides, found)))
        return self.references(images, descriptions, file_ages)

    def annotations(self, descriptions: Sequence[bytes]) -> Iterator[Annotation | Unread]:
        described = [[SideFile(*side) for side in json.loads(description)] for description in descriptions]
        contents = side_files.read(self.tree, [side for sides in described for side in sides])
        for sides in described:
            found = list(islice(contents, len(sides)))
            if unread := [content for content in found if isinstance(content, Unread)]:
                yield unread[0]
                continue
            try:
                yield self.parse([content for content in found if isinstance(content, bytes)])
            except ValueError as error:
                yield Unread("rejected", names.as_unicode(f"damaged annotation: {sides[0].path} {error}"))
