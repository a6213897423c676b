"""YOLO: a text file for each image, with a box or a polygon in each row, in shares of the image."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from shardwright.format.manifest import MAX_LABEL_NUMBER
from shardwright.format.splits import TRAIN
from shardwright.labels.annotation import Annotation, Fault, Object
from shardwright.labels.tasks.boxes import MAX_OBJECTS
from shardwright.options.source import SourceOptions
from shardwright.sources.annotations.boxes.catalogues import Catalogue
from shardwright.sources.annotations.boxes.image_names import folder_of
from shardwright.sources.annotations.boxes.paired_images import PairedImages, Pairing, sampled_evidence
from shardwright.sources.annotations.boxes.yolo_settings import (
    agreed_classes,
    find_settings,
    named_as_settings,
    read_settings,
)
from shardwright.sources.annotations.evidence import AnnotatedFormat, Sighting
from shardwright.sources.annotations.splits import OUTSIDE, UNLISTED
from shardwright.sources.doubts import Doubt, lookalikes
from shardwright.sources.files import Tree, names
from shardwright.sources.layouts.survey import Survey

_MOST_SHARE = 2  # a box may overshoot a little. A larger number is in pixels
_BACKGROUND = Fault("unpaired", "the image has no .txt file; it is kept, as an image with no objects")


def _object(line: str, keypoints: bool) -> Object:
    words = line.split()
    if len(words) < 5 or words[0].endswith((",", ";")):
        words = re.findall(r"[^\s,;]+", line)
    try:
        label, *values = (float(word.replace(",", ".")) for word in words)
    except ValueError:
        raise ValueError("is not all numbers") from None
    if not (label.is_integer() and 0 <= label <= MAX_LABEL_NUMBER):
        raise ValueError(f"starts with {label:g}, which is no class number")
    values = values[:4] if keypoints or len(values) == 5 else values  # a fifth is a confidence or a track's id
    if len(values) < 4 or len(values) % 2:
        raise ValueError("is neither a box nor a polygon (keypoints need kpt_shape in data.yaml)")
    if not all(abs(value) < _MOST_SHARE for value in values):
        raise ValueError("has numbers that are no shares of the image, from 0 to 1")
    if len(values) == 4:
        x, y, width, height = values
        return Object(str(int(label)), (y - height / 2, x - width / 2, y + height / 2, x + width / 2))
    xs, ys = values[::2], values[1::2]
    return Object(str(int(label)), (min(ys), min(xs), max(ys), max(xs)), outline=[values])


def _looks_right(head: bytes, keypoints: bool = False) -> bool | None:
    """Whether the first row is YOLO's. Keypoints end with flags of up to 2, so only its start counts then."""
    line = head.decode("utf-8-sig", "replace").strip().partition("\n")[0]
    try:
        return bool(_object(line, keypoints)) if line else None
    except ValueError:
        return not keypoints and _looks_right(head, True)


def _resolved(place: str, origin: str, paths: Iterable[str]) -> list[str]:
    """The paths that a place in data.yaml may mean. It often starts as on another machine, or with a false ../."""
    steps = [step for step in posixpath.normpath(place.replace("\\", "/")).split("/") if step not in ("", ".", "..")]
    home, paths = f"{folder_of(origin)}/".lstrip("/"), set(paths)
    ends = ["/".join(steps[start:]) for start in range(len(steps))]
    ends = [end for end in ends if names.split_in(end) == names.split_in(place)]  # images/ is not test/images
    exact = [path for end in ends for path in (home + end, end) if path in paths]
    return exact[:1] or next(filter(None, (sorted(p for p in paths if p.endswith(f"/{end}")) for end in ends)), [])


def _above(path: str) -> list[str]:
    """The folders that hold it, from the nearest."""
    return [path[:at] for at in reversed(range(len(path))) if path[at] == "/"]


class Yolo(PairedImages):
    ending, usual = ".txt", "labels"
    numbered_annotations = True

    def __init__(self, tree: Tree, options: SourceOptions, files: Sequence[Catalogue]) -> None:
        self.settings = [read_settings(file.path, file.blob(tree)) for file in files]
        self.classes = agreed_classes(self.settings) or None
        self.keypoints = any(found.keypoints for found in self.settings)
        self.annotation_method = f"keypoints={self.keypoints}"
        self.remarks.label_files = {names.as_unicode(file.path): True for file in files}
        self.remarks.doubts = [warning for found in self.settings for warning in found.warnings]
        self.remarks.doubts += lookalikes(self.classes or ())
        if self.keypoints:
            self.remarks.doubts.append(Doubt("Each row's box is read, and its keypoints are not."))
        super().__init__(tree, options)

    def splits(self, pairing: Pairing) -> Mapping[str, str | None]:
        folders = {above for folder in set(map(folder_of, pairing.images)) for above in _above(f"{folder}/")}
        texts = [path for path in pairing.files if path.lower().endswith(".txt")]
        declared: dict[str, str] = {}
        for found in self.settings:
            for split, place in found.places:
                for path in _resolved(place, found.path, texts if place.lower().endswith(".txt") else folders):
                    if (first := declared.setdefault(path, split)) != split:
                        text = f"{found.path} gives {path} for both {first} and {split}. It is {first}."
                        pairing.warnings.append(Doubt(text, kind=f"both {first} and {split}", subject=path))
        lists = [(path, split) for path, split in declared.items() if path not in folders]
        if not declared:  # as Darknet and CVAT write them
            lists = next(filter(None, (self.lists_in(pairing, at) for at in ("", "data/"))), [])
        listed, splits = self.by_lists(pairing, lists), self.by_folder(pairing)
        named = {split for path, split in declared.items() if path in folders} | {*listed.values()} - {UNLISTED, None}
        for image, by_folder in splits.items():
            if listed.get(image) not in (None, UNLISTED):
                splits[image] = listed[image]
            elif above := next(filter(declared.__contains__, _above(image)), None):
                splits[image] = declared[above]
            elif by_folder in named or (TRAIN in named and by_folder in (None, OUTSIDE)):
                splits[image] = UNLISTED if listed else OUTSIDE
        return splits

    def backgrounds(self, pairing: Pairing, splits: Mapping[str, str | None]) -> set[str]:
        """Those among labelled images. A split with no labels at all, as a contest's test set, is not background."""
        labelled = {splits[image] or f"{folder_of(image)}/" for image in pairing.partners}
        return {image for image in pairing.images if (splits[image] or f"{folder_of(image)}/") in labelled}

    def parse(self, contents: Sequence[bytes]) -> Annotation:
        objects: list[Object] = []
        for number, line in enumerate(b"".join(contents).decode("utf-8-sig", "replace").splitlines(), 1):
            if len(objects) > MAX_OBJECTS:
                raise ValueError(f"has more than {MAX_OBJECTS:,} objects, which is the limit")
            try:
                objects += [_object(line, self.keypoints)] if line.strip() and not line.startswith("#") else []
            except ValueError as error:
                raise ValueError(f"line {number} {error}") from None
        return Annotation(objects=objects, relative=True, numbered=True, faults=[] if contents else [_BACKGROUND])


def _find(survey: Survey, options: SourceOptions) -> Sighting | None:
    given = Catalogue.given(survey.tree, options)
    if not (options.format or all(named_as_settings(file.name) and file.name != "labels.txt" for file in given)):
        return None
    looks_right = (lambda head: True) if options.format else _looks_right
    if not (seen := sampled_evidence(survey, Yolo.ending, Yolo.usual, looks_right)):
        return None
    (example, share), files = seen, given or find_settings(survey)
    return Sighting(example, partial(Yolo, survey.tree, options, files), bool(files) or share >= 0.5)


FORMAT = AnnotatedFormat(
    "yolo", "", "boxes", _find, "YOLO text file named after an image", ("labels", "instance_masks")
)
