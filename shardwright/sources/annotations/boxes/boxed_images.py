"""What the sources of image files with boxes share."""

import json
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from shardwright.labels.annotation import Annotation, Fault, Object, Size
from shardwright.labels.tasks.boxes import Boxes
from shardwright.options.source import SourceOptions
from shardwright.sources.files import File, Tree, names
from shardwright.sources.layouts.images import ImageFiles, LabelledFile

NO_ANNOTATION = "unpaired: the image has no annotation"


def stated_size(height: object, width: object) -> Size | None:
    try:
        sides = [float(side) for side in (height, width) if isinstance(side, str | int | float)]
    except (ValueError, OverflowError):
        return None
    return (round(sides[0]), round(sides[1])) if len(sides) > 1 and all(abs(side) < 2**31 for side in sides) else None


def pack(annotation: Annotation) -> bytes:
    """A description that holds the annotation itself. Any `extra` must be JSON."""
    fields = annotation.objects, annotation.size, annotation.relative, annotation.numbered, annotation.faults
    return json.dumps([*fields, annotation.extra], separators=(",", ":")).encode()


def unpack(description: bytes) -> Annotation:
    objects, size, relative, numbered, faults, extra = json.loads(description)
    return Annotation(
        objects=[Object(label, tuple(box), *others) for label, box, *others in objects],
        size=size and tuple(size),
        relative=relative,
        numbered=numbered,
        faults=[Fault(*fault) for fault in faults],
        extra=extra,
    )


class BoxedImages(ImageFiles):
    def __init__(self, tree: Tree, options: SourceOptions) -> None:
        super().__init__(tree)
        self.instance_masks = options.instance_masks
        self.task = Boxes(options.instance_masks)

    def is_image(self, file: File) -> bool:
        return self.tree.named_as_image(file.path) and not names.is_clutter(file.path)

    def without_image(self, path: str, place: str, reason: str, fate: str = "skipped") -> LabelledFile:
        """The row for an entry of a file that has no image of its own."""
        return LabelledFile(File(f"{self.tree.key_prefix}{path}:{place}/", fate=fate, reason=reason))

    def references(
        self, items: Sequence[LabelledFile], descriptions: Iterable[bytes | None], file_ages: Iterable[float | None]
    ) -> Iterator[pa.Table]:
        files = self.tree.describe([item.file for item in items])
        labelled = [item._replace(file=file) for item, file in zip(items, files, strict=True)]
        return self.described_chunks(labelled, descriptions, file_ages)
