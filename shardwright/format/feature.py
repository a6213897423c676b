"""How a manifest describes a feature that comes from annotations."""

from typing import Literal

from shardwright.format.document import Document


class Feature(Document):
    """A feature that comes from annotations. Its kind says how it is stored, and whether it moves with the image."""

    kind: Literal[
        "number",  # one float32
        "label_set",  # label ids, ascending
        "boxes",  # ymin, xmin, ymax, xmax for each object, as float32 shares of the stored image
        "labels",  # a label id for each object
        "flags",  # 0 or 1 for each object
        "object_masks",  # a gray PNG of 0 and 1 for each object
        "class_mask",  # a gray PNG of label ids, with 255 for void
        "array",  # little-endian bytes, with the lengths of its axes in NAME/shape
    ]
    dtype: str | None = None  # of an array, as is the shape, with null where it varies
    shape: tuple[int | None, ...] | None = None

    @property
    def holds_labels(self) -> bool:
        return self.kind in ("label_set", "labels", "class_mask")

    @property
    def is_spatial(self) -> bool:
        return self.kind in ("boxes", "object_masks", "class_mask")
