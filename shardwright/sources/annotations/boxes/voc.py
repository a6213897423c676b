"""Pascal VOC: an XML file for each image, with the splits in ImageSets."""

import itertools
import re
from collections.abc import Mapping, Sequence
from functools import partial
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from shardwright.labels.annotation import VOID, Annotation, Corners, Fault, Object, Painted, Size
from shardwright.options.source import SourceOptions
from shardwright.sources.annotations.boxes.boxed_images import stated_size
from shardwright.sources.annotations.boxes.image_names import folder_of, stem_of
from shardwright.sources.annotations.boxes.paired_images import PairedImages, Pairing, sampled_evidence
from shardwright.sources.annotations.evidence import AnnotatedFormat, Sighting
from shardwright.sources.annotations.masks import evidence as masks
from shardwright.sources.layouts.survey import Survey

_ROOT = re.compile(rb"<annotations?[\s>/]", re.IGNORECASE)
_BOX = re.compile(rb"<bndbox[\s>]", re.IGNORECASE)
_IMAGE_SETS = re.compile(r"((?:.*/)?)(ImageSets/(Main/|Segmentation/|))[^/]+", re.IGNORECASE)
_INSTANCES = re.compile(r"((?:.*/)?)SegmentationObject/[^/]+\.png", re.IGNORECASE)


def _root(content: bytes) -> Element:
    try:
        root = ElementTree.fromstring(content.lstrip(b" \t\r\n"))
    except DefusedXmlException:
        raise ValueError("declares entities, which are not expanded") from None
    except (SyntaxError, ValueError, LookupError) as error:
        raise ValueError(f"is not XML in UTF-8 ({error})") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    # CVAT's own format has the same root, with an element for each image.
    if root.tag not in ("annotation", "annotations") or root.find("image/box") is not None:
        raise ValueError("is not in Pascal VOC's format")
    return root


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(element: Element, path: str) -> float:
    try:
        return float(_text(element, path).replace(",", "."))
    except ValueError:
        raise ValueError(f"has an object with {_text(element, path)!r} for its {path}") from None


def _pixel_at(y: float, x: float, size: Size | None) -> Corners:
    """VOC counts both edges as inside, so a point is a pixel. One on the far edge is the last pixel."""
    y, x = (at - 1 if at == side else at for at, side in zip((y, x), size or (None, None), strict=True))
    return y, x, y + 1, x + 1


def _polygon(element: Element) -> list[list[float]] | None:
    """Roboflow adds one, as x1, y1, x2 and so on."""
    given = {child.tag: child.text or "" for child in element.iterfind("polygon/*")}
    tags = itertools.takewhile(given.__contains__, (f"{axis}{n}" for n in itertools.count(1) for axis in "xy"))
    try:
        return [[float(given[tag]) for tag in tags]]
    except ValueError:
        return None


class PascalVoc(PairedImages):
    ending, usual = ".xml", "annotations"

    def splits(self, pairing: Pairing) -> Mapping[str, str | None]:
        """VOCdevkit has lists for each year. Those for detection come first."""
        splits, folders = self.by_folder(pairing), dict[str, dict[str, str]]()
        for match in filter(None, map(_IMAGE_SETS.fullmatch, pairing.files)):
            folders.setdefault(match[1], {})[match[3].lower()] = match[1] + match[2]
        for root, found in sorted(folders.items()) or [("", {"": ""})]:
            choices = (self.lists_in(pairing, found[kind]) for kind in ("main/", "", "segmentation/") if kind in found)
            splits |= self.by_lists(pairing, next(filter(None, choices), []), root)
        return splits

    def companions(self, pairing: Pairing) -> Mapping[str, str]:
        matches = filter(None, map(_INSTANCES.fullmatch, pairing.files if self.instance_masks else ()))
        masks = {(match[1].rstrip("/"), stem_of(match[0])): match[0] for match in matches}
        places = {side: (folder_of(folder_of(side)), stem_of(side)) for side, *_ in pairing.partners.values()}
        return {side: masks[place] for side, place in places.items() if place in masks}

    def parse(self, contents: Sequence[bytes]) -> Annotation:
        root, objects, faults = _root(contents[0]), [], []
        size = stated_size(_text(root, "size/height"), _text(root, "size/width"))
        for number, element in enumerate(filter(len, root.iter("object")), 1):
            if not (label := _text(element, "name")):
                raise ValueError("has an object with no name")
            ymin, xmin, ymax, xmax = (_number(element, f"bndbox/{side}") for side in ("ymin", "xmin", "ymax", "xmax"))
            box = ymin, xmin, ymax, xmax
            if (ymin, xmin) == (ymax, xmax) != (0, 0):  # all zeros stand for no object
                faults.append(Fault("box_empty", f"{label} at x {xmin:g}, y {ymin:g} is a point; it becomes a pixel"))
                box = _pixel_at(ymin, xmin, size)
            item = Object(label, box, _text(element, "difficult").lower() in ("1", "true"))
            if len(contents) > 1 and number < VOID:  # SegmentationObject numbers the objects from 1, in the XML's order
                item = item._replace(outline=Painted(contents[1], number, _polygon(element)))
            elif self.instance_masks:
                item = item._replace(outline=_polygon(element))
            objects.append(item)
        return Annotation(objects=objects, size=size, faults=faults)


def _looks_right(head: bytes) -> bool | None:
    return bool(_ROOT.search(head)) and (bool(_BOX.search(head)) or None)


def _find(survey: Survey, options: SourceOptions) -> Sighting | None:
    looks_right = (lambda head: True) if options.format else _looks_right
    for_masks = options.masks or options.mask_255
    if for_masks or not (seen := sampled_evidence(survey, PascalVoc.ending, PascalVoc.usual, looks_right)):
        # The format `masks` reads VOC's masks and their lists. Unasked, it finds them by itself.
        has_masks = any("segmentationclass" in folder.lower() for folder in survey.sample)
        if options.format and (for_masks or has_masks) and not options.instance_masks:
            return masks.FORMAT.find(survey, options)
        return None
    example, share = seen
    own_layout = any(folder.lower().endswith("jpegimages/") for folder in survey.sample)
    return Sighting(example, partial(PascalVoc, survey.tree, options), own_layout or share >= 0.5)


FORMAT = AnnotatedFormat(
    "voc", "", "boxes", _find, "Pascal VOC XML file named after an image", ("instance_masks", "masks", "mask_255")
)
