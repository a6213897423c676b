"""`boxes`: objects, each with a class and a box, and with --instance-masks a mask."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageDraw

from shardwright.errors import ShardwrightError
from shardwright.format.feature import Feature
from shardwright.images.reject import Unreadable
from shardwright.labels import outlines
from shardwright.labels.annotation import Annotation, Corners, Fault, Object, Size
from shardwright.labels.colours import colour
from shardwright.labels.features import encode_mask
from shardwright.labels.geometry import Geometry, alike, written
from shardwright.labels.tasks.base import Name, Placed, Task, Values, still_numbered, unnamed

MAX_OBJECTS = 100_000  # in one image
_THINNEST = 1e-6  # of the image's side: two edges closer than this may be one in float32
_GRID, _GRID_OFFSET = 127, 0.3719
_NAMED_FROM = 160  # pixels, below which a drawing has no room for names


def _extent(stated: Size | None, relative: bool, frame: Size) -> tuple[Size, list[Fault]]:
    """What to divide the coordinates by. A stated size of the image's own shape says that it was resized since."""
    scaled = stated is not None and alike(stated, frame)
    extent = (1, 1) if relative else stated if stated and scaled else frame
    if stated is None or stated == frame:
        return extent, []
    reading = "scaled to it" if scaled or relative else "taken as its pixels"
    return extent, [Fault("stated_size", f"stated as {written(stated)}, but {written(frame)}; the boxes are {reading}")]


def _words(item: Object) -> str:
    ymin, xmin, ymax, xmax = item.box
    return f"{item.label} at x {xmin:g} to {xmax:g}, y {ymin:g} to {ymax:g}"


def _checked(objects: Sequence[Object], extent: Size, frame: Size, faults: list[Fault]) -> Iterator[Object]:
    """The objects that cover some of the image, with their boxes in shares of it. Each repair adds to `faults`."""
    seen = set()
    for item in objects:
        ymin, xmin, ymax, xmax = (side / extent[at % 2] for at, side in enumerate(item.box))
        if ymin == ymax or xmin == xmax or not math.isfinite(ymin + xmin + ymax + xmax):
            faults.append(Fault("box_empty", f"{_words(item)} has no area; it is left out"))
            continue
        if ymin > ymax or xmin > xmax:
            faults.append(Fault("box_inverted", f"{_words(item)} ends before it starts; its corners are swapped"))
            (ymin, ymax), (xmin, xmax) = sorted((ymin, ymax)), sorted((xmin, xmax))
        box = max(ymin, 0), max(xmin, 0), min(ymax, 1), min(xmax, 1)
        if _is_empty(box):
            faults.append(Fault("box_outside", f"{_words(item)} covers none of the image; it is left out"))
            continue
        if (beyond := max(max(-ymin, ymax - 1) * frame[0], max(-xmin, xmax - 1) * frame[1])) > 1 - 1e-6:
            faults.append(Fault("box_outside", f"{_words(item)} overshoots by {beyond:.4g} px; it is clipped"))
        if item[:3] in seen:
            faults.append(Fault("box_repeated", f"{_words(item)} occurs again; both are kept"))
        seen.add(item[:3])
        yield item._replace(box=box)


def _is_empty(box: Corners) -> bool:
    return min(box[2] - box[0], box[3] - box[1]) < _THINNEST


@dataclass(frozen=True)
class Boxes(Task):
    name, strata, unit, spatial = "boxes", "rarest", "objects", True
    relabels = True

    instance_masks: bool = False

    @property
    def features(self) -> dict[str, Feature]:
        boxes = {"boxes": Feature(kind="boxes"), "box_labels": Feature(kind="labels")}
        return (
            boxes
            | {"box_ignore": Feature(kind="flags")}
            | ({"box_masks": Feature(kind="object_masks")} if self.instance_masks else {})
        )

    def place(self, annotation: Annotation, geometry: Geometry, name: Name) -> Placed:
        if (count := len(annotation.objects)) > MAX_OBJECTS:
            raise Unreadable(f"annotation over a limit: it has {count:,} objects, and the limit is {MAX_OBJECTS:,}")
        reach = [max((max(item.box[axis::2]) for item in annotation.objects), default=0) for axis in (0, 1)]
        geometry, stated, doubts = geometry.for_boxes(annotation.size, reach)
        extent, faults = _extent(stated, annotation.relative, geometry.frame)
        kept, masks = [], []
        for item in _checked(annotation.objects, extent, geometry.frame, faults):
            if (found := name(item.label)) is None:
                faults.append(unnamed(item.label, "its box is left out"))
            elif _is_empty(box := geometry.move_box(item.box)):
                faults.append(Fault("box_cropped", f"the crop leaves nothing of a box of {item.label}"))
            else:
                kept.append(Object(found, box, item.ignore))
                if self.instance_masks:  # encoded at once, since a hundred masks of a large photo would fill the memory
                    mask = outlines.fill(item, extent, geometry.frame, faults, geometry.max_pixels)
                    masks.append(encode_mask(geometry.move_mask(mask, 0)))
        amounts = Counter(item.label for item in kept)
        places = {found: place for place, found in enumerate(sorted(amounts))}
        values = {
            "boxes": np.array([item.box for item in kept], np.float32).reshape(-1, 4),
            "box_labels": np.array([places[item.label] for item in kept], np.int64),
            "box_ignore": np.array([item.ignore for item in kept], np.int64),
            **({"box_masks": masks} if self.instance_masks else {}),
        }
        faults += doubts if annotation.objects else []
        return Placed(values, list(places), [amounts[found] for found in places], faults=faults)

    def relabelled(self, annotation: Annotation, labels: Sequence[str]) -> Annotation:
        """A line names an image and no object in it, so it can only rename the one class that the objects have."""
        if len(labels) != 1:
            raise ShardwrightError(f"--relabel gives {len(labels)} classes to an image with boxes. Give exactly one.")
        present = sorted({item.label for item in annotation.objects})
        if len(present) != 1:
            has = f"objects of several classes ({', '.join(present)})" if present else "no objects"
            raise ShardwrightError(
                f"--relabel cannot tell which boxes are {labels[0]!r} in an image with {has}. Correct the source's "
                "annotation instead."
            )
        objects = [item._replace(label=labels[0]) for item in annotation.objects]
        return replace(annotation, objects=objects, numbered=still_numbered(annotation, labels))

    def caption(self, values: Values, classes: Sequence[str]) -> str:
        counts = Counter(classes[label] for label in values["box_labels"])
        commonest_first = sorted(counts, key=lambda found: (-counts[found], found))
        return ", ".join(f"{counts[found]} {found}" for found in commonest_first) or "no objects"

    def gist(self, values: Values) -> Values:
        """The objects in one order, on a coarse grid whose lines avoid round numbers, so that rounding crosses few."""
        corners = np.floor(values["boxes"].astype(np.float64) * _GRID + _GRID_OFFSET).astype(np.int64)
        objects = np.column_stack([values["box_labels"], values["box_ignore"], corners])
        return {"objects": objects[np.lexsort(objects.T)]}

    def draw(self, image: Image.Image, values: Values, classes: Sequence[str]) -> Image.Image:
        image, labels = image.convert("RGB"), values["box_labels"].tolist()
        for mask, label in zip(values.get("box_masks", ()), labels, strict=False):
            image.paste(colour(label), mask=Image.fromarray(mask * np.uint8(100)).resize(image.size))
        pen, scale = ImageDraw.Draw(image), np.array([image.height - 1, image.width - 1] * 2)
        for (ymin, xmin, ymax, xmax), label in zip((values["boxes"] * scale).round().tolist(), labels, strict=True):
            pen.rectangle((xmin, ymin, xmax, ymax), outline=colour(label))
            if max(image.size) >= _NAMED_FROM:
                pen.text((xmin + 2, ymin), classes[label][:20], colour(label), stroke_width=1, stroke_fill="black")
        return image
