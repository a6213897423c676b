"""The forms in which a dataset is written, the variations that each can have, and the choice of both by a seed."""

import random
import zipfile
from collections.abc import Callable
from typing import NamedTuple

from support.truth import boxes, containers, images, masks
from support.truth.facts import OF_FILES, OF_PATHS, OF_SIDE_FILES, OF_SPLITS, OF_TEXT, Draft


class Form(NamedTuple):
    write: Callable[[Draft], None]
    variations: tuple[str, ...]
    needs_splits: bool = False


_OF_TABLES = (*OF_FILES, *OF_TEXT, *OF_PATHS, "missing annotation")
_OF_ONE_TABLE = (*_OF_TABLES, "no endings", "no flags")
_OF_YOLO = (*OF_FILES, *OF_TEXT, *OF_SIDE_FILES, "pixels", "classes from 1")
_OF_MASKS = (*OF_FILES, *OF_SIDE_FILES, "no objects")
_OF_SHARDS = (*OF_SPLITS, "many folders", "clutter")
_OF_LISTS = (*OF_FILES, *OF_TEXT, *OF_PATHS, "no endings", "no flags")

FORMS = {
    form.write.__name__: form
    for form in (
        Form(images.class_folders, (*OF_FILES, "splits inside classes")),
        Form(images.split_lists, _OF_LISTS, needs_splits=True),
        Form(images.label_table, _OF_ONE_TABLE),
        Form(images.several_labels, _OF_ONE_TABLE),
        Form(images.numbers, _OF_ONE_TABLE),
        Form(images.table_in_each_split, _OF_TABLES, needs_splits=True),
        Form(
            boxes.coco,
            (*_OF_TABLES, "another order", "shares", "corners", "quoted numbers", "ids from 0", "no objects"),
        ),
        Form(boxes.voc, (*OF_FILES, *OF_TEXT, *OF_SIDE_FILES, "windows paths", "shares", "no objects")),
        Form(boxes.ultralytics, (*_OF_YOLO, *OF_PATHS)),
        Form(boxes.yolo_beside_images, (*_OF_YOLO, "another order")),
        Form(boxes.box_table, (*_OF_TABLES, "shares", "one cell", "no flags")),
        Form(masks.index_masks, (*_OF_MASKS, *OF_TEXT, "rare class", "no names", "void border", "palette")),
        Form(masks.binary_masks, (*_OF_MASKS, "0 and 1", "three bands")),
        Form(masks.colour_masks, (*_OF_MASKS, *OF_TEXT, "rare class")),
        Form(containers.parquet, (*_OF_SHARDS, "namesakes", "another order")),
        Form(containers.webdataset, (*_OF_SHARDS, "namesakes", "capital endings", "deleted image", "crlf")),
        Form(containers.numpy_arrays, (*OF_SPLITS, "clutter", "channels first", "one-hot", "labels in a column")),
        Form(containers.tfrecords, (*_OF_SHARDS, *OF_TEXT)),
    )
}

# Variations that tell most beside others, and the others that a seed may add to them.
_COMPANIONS = {"another order": "many folders", "rare class": "many folders", "deleted image": "namesakes"}


class Case(NamedTuple):
    form: str
    variations: tuple[str, ...] = ()
    seed: int = 0

    @classmethod
    def of(cls, seed):
        """Seeds take the forms in turn, and every sixth round of them is not varied."""
        turn, at = divmod(seed, len(FORMS))
        name, form = list(FORMS.items())[at]
        choosing = random.Random(seed)
        variations = set(choosing.sample(form.variations, (0, 1, 2, 2, 3, 4)[turn % 6]))
        for variation, companion in _COMPANIONS.items():
            if variation in variations and companion in form.variations and choosing.random() < 0.7:
                variations.add(companion)
        return cls(name, tuple(sorted(variations)), seed)

    def __str__(self):
        return "-".join([str(self.seed), self.form, *self.variations]).replace(" ", "_")


class Written:
    """A case's source on disk, with its truth."""

    def __init__(self, case, folder):
        form = FORMS[case.form]
        assert set(case.variations) <= {*form.variations, "leak"}
        self._draft = draft = Draft(case.seed, case.variations, form.needs_splits)
        form.write(draft)
        if draft.has("clutter"):
            first = min(draft.files)
            draft.files |= {".DS_Store": b"\0\0\0\1Bud1", "README.txt": b"Animals of the zoo.\n", "LICENSE": b"CC0\n"}
            draft.files[f"__MACOSX/{first.rpartition('/')[0]}/._{first.rpartition('/')[2]}".replace("//", "/")] = (
                b"\0\5\26\7"
            )
        self.path = folder / ("zoo.zip" if draft.has("zip") else "zoo")
        self._wrapper = draft.random.choice(["", "zoo/"]) if draft.has("zip") else ""
        self.truth, self.names, self.is_damaged = draft.truth, draft.names, draft.is_damaged
        top = f"{self.path}/{self._wrapper}".rstrip("/")
        self.flags = [] if draft.has("no flags") else [flag.format(source=top) for flag in draft.flags]
        self._save(draft.files)

    def add_odd_files(self):
        self._save(self._draft.files | self._draft.later if self._draft.has("zip") else self._draft.later)

    def _save(self, files):
        if self._draft.has("zip"):
            with zipfile.ZipFile(self.path, "w") as archive:
                for name, content in files.items():
                    archive.writestr(zipfile.ZipInfo(self._wrapper + name), content)
            return
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content)
