"""Annotations on the report's thumbnails."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import xxhash
from PIL import Image

from shardwright import storage
from shardwright.format import tfrecord
from shardwright.format.example import parse_example
from shardwright.labels import features
from shardwright.labels.tasks import TASKS
from shardwright.labels.unlabelled import is_marked
from shardwright.validation.statistics.summary import ImageRow


@dataclass(frozen=True)
class Drawing:
    task: str
    annotations: features.Features
    classes: Sequence[str]

    @classmethod
    def of(cls, task: str, annotations: features.Features, classes: Sequence[str]) -> Self | None:
        """None for a task that has nothing to draw."""
        return cls(task, annotations, classes) if TASKS[task].spatial else None

    def on(self, small: Image.Image, image: ImageRow, root: str) -> Image.Image:
        """An attachment that is missing or damaged is not drawn: a rebuild makes it again, but after validation."""
        if not (where := image.attached):
            return small
        path = storage.join(root, where.store) if root else where.store
        (encoded,) = storage.read_ranges([(path, where.offset, where.size)])
        if xxhash.xxh3_128_digest(encoded) != where.hash:
            return small
        if where.guessed != where.labels:
            encoded = features.relabel(encoded, self.annotations, where.guessed, where.labels)
        spatial = {name: feature for name, feature in self.annotations.items() if feature.kind != "array"}
        values = features.decode(parse_example(tfrecord.example_of(encoded)), spatial)
        return small if is_marked(values, spatial) else TASKS[self.task].draw(small, values, self.classes)
