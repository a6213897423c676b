"""How to read the source."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import field_validator, model_validator

from shardwright import storage
from shardwright.options.base import COMMA_SEPARATED, IS_PATH, capturing, option
from shardwright.options.image import DtypeOption
from shardwright.options.labels import Labels, parse_labels

RESERVED_FEATURES = ("data", "label", "key", "weight")
_MAX_AXIS = 2**31 - 1  # the index holds sizes in 32 bits


class SourceOptions(DtypeOption):
    format: str | None = option(
        None,
        "folders, idx, cifar, svhn, stl10, planar, numpy, hdf5, csv, parquet, webdataset, tfrecord, coco, voc, yolo, "
        "boxes or masks.  [default: recognised]",
        metavar="NAME",
    )
    files: str | None = option(None, "Of several containers, read those that match.", metavar="GLOB")
    layout: str | None = option(
        None,
        "What each level of folders means: class, split/class, class/class, */class, none...  [default: recognised]",
        metavar="LEVELS",
    )
    labels: Annotated[Labels, IS_PATH] = option(
        None,
        "A table of file and label: CSV, TSV, JSON, Parquet or Excel. Give it once for each table.",
        metavar="[SPLIT=]FILE",
        repeat=True,
    )
    label_pattern: str | None = option(
        None, "The label is this pattern's first capture in the file's name.", metavar="REGEX"
    )
    key_column: str | None = option(None, "The table's column of file names or ids.", metavar="NAME")
    image_column: str | None = option(None, "The container's column or feature of images.", metavar="NAME")
    label_column: str | None = option(None, "The column of labels; fine or coarse for CIFAR-100.", metavar="NAME")
    split_column: str | None = option(None, "The column of splits.", metavar="NAME")
    group_column: str | None = option(None, "Images with one value in this column stay in one split.", metavar="NAME")
    keep_columns: Annotated[tuple[str, ...], COMMA_SEPARATED] = option(
        (), "Carry these columns into the records as features.", metavar="NAME,..."
    )
    multi_label: str | None = option(
        None, "A cell of the table holds several labels, with this between them.", metavar="SEPARATOR"
    )
    target: str | None = option(None, "The table's column of numbers to predict.", metavar="COLUMN")
    masks: str | None = option(None, "The folder of masks, if it is not found.", metavar="FOLDER")
    mask_255: Literal["void", "foreground"] | None = option(
        None, "What 255 means in masks.  [default: foreground if they hold only 0 and 255]"
    )
    arrays: tuple[str, ...] = option(
        (),
        "Carry an array beside each image: voxels={stem}.npy, or a column of lists. Give it once for each array.",
        metavar="NAME=PATTERN",
        repeat=True,
    )
    instance_masks: bool = option(False, "Store a mask for each box.")
    annotations_follow: Literal["displayed", "stored"] | None = option(
        None, "The pixels that boxes and masks lie on, where EXIF turns an image."
    )
    shape: tuple[int, int, int] | None = option(None, "The shape of images that are stored flat.", metavar="HxW[xC]")
    channel_axis: Literal["first", "last"] | None = option(None, "Where an array has its channels.")
    allow_outside: bool = option(False, "Accept paths in a table or archive that leave the source.")

    @field_validator("format", "channel_axis", mode="before")
    @classmethod
    def _lower(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("key_column", "label_column", "split_column", "group_column", "target", mode="before")
    @classmethod
    def _column_number(cls, value: object) -> object:
        return str(value) if type(value) is int else value

    @field_validator("labels", mode="wrap")
    @classmethod
    def _parse_labels(cls, value: object, _: object) -> Labels:
        """Takes the place of IS_PATH's own rule, which knows nothing of SPLIT=."""
        return parse_labels(value)

    @field_validator("masks", mode="before")
    @classmethod
    def _place_masks(cls, value: object) -> object:
        """A path that leads somewhere is taken so. Any other is a name or a glob, to be found under the source."""
        if not isinstance(value, str | os.PathLike) or not (path := os.fspath(value)):
            return value or None
        return storage.absolute(path) if storage.is_remote(path) or os.path.exists(os.path.expanduser(path)) else path

    @field_validator("multi_label")
    @classmethod
    def _check_separator(cls, separator: str | None) -> str | None:
        if separator is not None and (not separator or any(map(str.isalnum, separator))):
            raise ValueError("give the mark that stands between two labels, such as '|' or ' '")
        return separator

    @field_validator("arrays", mode="before")
    @classmethod
    def _parse_arrays(cls, value: object) -> object:
        """Entries of NAME=PATTERN, in the order of their names."""
        given = [f"{k}={v}" for k, v in value.items()] if isinstance(value, Mapping) else value or ()
        patterns: dict[str, str] = {}
        for entry in given if isinstance(given, list | tuple) else [given]:
            name, _, pattern = (part.strip() for part in str(entry).partition("="))
            pattern = pattern or name
            if not re.fullmatch(r"[\w-]+", name) or re.search("[{}]", re.sub("{(stem|name|folder)}", "", pattern)):
                raise ValueError("write a name and a path with {stem}, {name} or {folder}, as in voxels={stem}.npy")
            if patterns.setdefault(name, pattern) != pattern:
                raise ValueError(f"it names {name!r} twice")
        return tuple(f"{name}={pattern}" for name, pattern in sorted(patterns.items()))

    @field_validator("layout")
    @classmethod
    def _check_layout(cls, layout: str | None) -> str | None:
        if layout is None:
            return None
        layout = layout.strip().strip("/").lower()
        named = [level for level in layout.split("/") if level != "*"]
        if layout != "none" and (not {"class", "split"}.issuperset(named) or named.count("split") > 1):
            raise ValueError("write none, or a word for each level of folders: class, split or *, as in split/class")
        return layout

    @field_validator("label_pattern")
    @classmethod
    def _check_label_pattern(cls, pattern: str | None) -> str | None:
        return capturing(pattern, r"put the part that is the label in brackets, as in '^(\w+)\.'")

    @field_validator("keep_columns")
    @classmethod
    def _check_kept(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name in RESERVED_FEATURES:
                raise ValueError(f"the names {', '.join(RESERVED_FEATURES)} are taken. Rename the column {name!r}")
        return tuple(sorted(set(names)))  # one order, so that the way in which the flag is typed decides nothing

    @field_validator("shape", mode="before")
    @classmethod
    def _parse_shape(cls, value: object) -> object:
        if value is None:
            return None
        sizes = value if isinstance(value, list | tuple) else re.split(r"[x×,]", str(value).lower())
        if len(sizes) not in (2, 3) or not all(str(size).strip().isdecimal() and int(size) for size in sizes):
            raise ValueError("write it as height x width x channels, such as 32x32x3")
        if max(map(int, sizes)) > _MAX_AXIS:
            raise ValueError(f"each of its numbers must be at most {_MAX_AXIS:,}")
        return (*map(int, sizes), 1)[:3]

    @model_validator(mode="after")
    def _check_one_way_to_label(self) -> Self:
        if self.labels and self.label_pattern:
            raise ValueError("--labels and --label-pattern both give the labels: drop one")
        if self.target and (self.multi_label or self.label_column):
            other = "--multi-label" if self.multi_label else "--label-column"
            raise ValueError(f"--target and {other} both say what is predicted: drop one")
        if self.label_pattern and "class" in (self.layout or ""):
            raise ValueError(f"--layout {self.layout} takes the labels from folders: drop it, or the other labels")
        return self
