"""What Pascal VOC and YOLO share: a file of boxes that has its image's name."""

import re
from typing import ClassVar

from shardwright.labels.tasks.boxes import Boxes
from shardwright.options.source import SourceOptions
from shardwright.sources.files import File, Tree, names
from shardwright.sources.formats.image_files import Entry
from shardwright.sources.formats.paired import PairedImages, Pairing
from shardwright.sources.limits import MAX_BOXES_BYTES

_NOTES = re.compile(r"(readme|licen[cs]e|classes|labels|train(val)?|val(id)?|test)(\..*)?", re.IGNORECASE)


class PairedBoxes(PairedImages):
    ending: ClassVar[str]
    usual: ClassVar[str]  # the name of the folder in which the format keeps its files
    side_limit = MAX_BOXES_BYTES

    def __init__(self, tree: Tree, options: SourceOptions) -> None:
        super().__init__(tree, options)
        self.task, self.annotation_method = Boxes(options.instance_masks), str(options.box_format)

    def _is_at_home(self, side: str) -> bool:
        return self.usual in names.folder(side).lower().split("/")

    def candidates(self) -> tuple[list[str], list[dict[str, str]]]:
        """A file in the usual folder wins over one elsewhere, such as a caption beside the image."""
        sides = [path for path in self.tree.files if path.lower().endswith(self.ending) and self.tree.is_wanted(path)]
        return self.image_paths(), [
            {side: names.stem(side) for side in sides if self._is_at_home(side) is home} for home in (True, False)
        ]

    def completed(self, sides: list[str]) -> list[str] | None:
        return super().completed([side for side in sides if self._is_at_home(side)] or sides)

    def orphan(self, side: str, file: File, pairing: Pairing) -> Entry:
        is_annotation = self._is_at_home(side) or names.folder(side) in pairing.side_folders
        is_note = _NOTES.fullmatch(names.name(side))
        return super().orphan(side, file, pairing) if is_annotation and not is_note else self.no_image(file)
