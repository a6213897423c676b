"""`masks`: a class for each pixel."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from shardwright.format.feature import Feature
from shardwright.images.reject import Unreadable
from shardwright.labels.annotation import VOID, Annotation, Fault
from shardwright.labels.colours import colour
from shardwright.labels.geometry import Geometry, alike, written
from shardwright.labels.strips import histogram
from shardwright.labels.tasks.base import Name, Placed, Task, Values


class Masks(Task):
    name, strata, unit, spatial = "masks", "rarest", "pixels", True

    @property
    def features(self) -> dict[str, Feature]:
        return {"mask": Feature(kind="class_mask")}

    def place(self, annotation: Annotation, geometry: Geometry, name: Name) -> Placed:
        assert annotation.mask is not None
        values, labels = annotation.mask
        size = len(values), values.shape[1]
        geometry, faults = geometry.for_mask(size)
        if size != geometry.frame:
            problem = f"the mask is {written(size)}, and the image {written(geometry.frame)}"
            if not alike(size, geometry.frame):
                raise Unreadable(f"mask_size: {problem}")
            faults.append(Fault("mask_size", f"{problem}; it is scaled to fit"))

        moved = geometry.move_mask(values, VOID)
        pixels = histogram(moved)[:VOID]
        names = {value: name(labels[value]) for value in np.flatnonzero(pixels).tolist()}
        classes = sorted(set(filter(None, names.values())))
        places, amounts = np.full(256, VOID, np.uint8), [0] * len(classes)
        for value, found in names.items():
            if found is None:
                detail = f"{pixels[value]:,} pixels have the value {labels[value]}, which has no class; they are void"
                faults.append(Fault("mask_value", detail))
            else:
                places[value] = place = classes.index(found)
                amounts[place] += int(pixels[value])
        return Placed({"mask": places[moved]}, classes, amounts, faults=faults)

    def caption(self, values: Values, classes: Sequence[str]) -> str:
        present = np.flatnonzero(histogram(values["mask"])[:VOID]).tolist()
        return ", ".join(classes[label] for label in present) or "all void"

    def draw(self, image: Image.Image, values: Values, classes: Sequence[str]) -> Image.Image:
        """Each class tints its pixels, and void is darkened."""
        tint = Image.fromarray(values["mask"]).resize(image.size, Image.Resampling.NEAREST)
        tint.putpalette([level for label in range(VOID) for level in colour(label)] + [0, 0, 0])
        return Image.blend(image.convert("RGB"), tint.convert("RGB"), 0.45)
