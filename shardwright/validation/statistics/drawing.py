"""Annotations on the report's thumbnails."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import xxhash
from PIL import Image

from shardwright import storage
from shardwright.format.feature import Features
from shardwright.labels import features
from shardwright.labels.unlabelled import is_marked
from shardwright.validation.statistics.summary import ImageRow


@dataclass(frozen=True)
class Drawing:
    annotations: Features
    classes: Sequence[str]

    @classmethod
    def of(cls, annotations: Features, classes: Sequence[str]) -> Self | None:
        """None where there is nothing to draw."""
        return cls(annotations, classes) if any(each.is_spatial for each in annotations.values()) else None

    def on(self, small: Image.Image, image: ImageRow, root: str) -> Image.Image:
        """A missing or damaged attachment is not drawn. A rebuild makes it again, but only after validation."""
        if not (where := image.attached):
            return small
        path = storage.join(root, where.store) if root else where.store
        (encoded,) = storage.read_ranges([(path, where.offset, where.size)])
        if xxhash.xxh3_128_digest(encoded) != where.hash:
            return small
        if where.guessed != where.labels:
            encoded = features.relabel(encoded, self.annotations, where.guessed, where.labels)
        drawn = {name: each for name, each in self.annotations.items() if each.is_spatial or each.holds_labels}
        values = features.decode(features.parse(encoded), drawn)
        return small if is_marked(values, drawn) else features.draw(small, values, drawn, self.classes)
