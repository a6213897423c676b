"""An image's split: that of --split-lists, or else what its annotation says, or else that of its folder."""

from collections.abc import Iterable

from shardwright.format.splits import TRAIN
from shardwright.options.source import SourceOptions
from shardwright.sources.files import Tree, names
from shardwright.sources.files.label_files import label_files
from shardwright.sources.matching import split_names
from shardwright.sources.matching.images import Images
from shardwright.sources.matching.layout import Layout
from shardwright.sources.matching.split_lists import SplitLists

UNLISTED = "in none of the split lists"
OUTSIDE = "outside the split folders"


class Splits:
    """Where others are said to be train, an image that nothing places is left out: it never joins train unasked."""

    def __init__(self, tree: Tree, images: Images, options: SourceOptions, annotated: Iterable[str]) -> None:
        self.lists = SplitLists(tree, images, label_files(tree, options.split_lists, "--split-lists"))
        self._listed = set(self.lists.splits.values())
        folders = set(map(names.folder, images.paths))
        if options.layout:
            layout = Layout(tree, options.layout)
            self._by_folder = {folder: layout.split_of(folder) for folder in folders}
        else:
            self._by_folder = split_names.of_folders(folders)
        self._has_train = TRAIN in {self.of_folder(path) for path in annotated}

    def of_folder(self, image: str) -> str | None:
        return self._by_folder.get(names.folder(image))

    def of(self, image: str, own: str | None = None) -> tuple[str | None, str | None]:
        """Its split, and the reason if it is left out. `own` is the split that its annotation gives it."""
        if listed := self.lists.splits.get(image):
            return listed, None
        split = own or self.of_folder(image)
        if (split or TRAIN) in self._listed:
            return None, UNLISTED
        return split, OUTSIDE if self._has_train and not split and not names.leaves_source(image) else None
