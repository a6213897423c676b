"""How to read the source. With every option that applies filled in, they are its reading."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import ValidationInfo, field_validator, model_validator

from shardwright import storage
from shardwright.format.splits import split_name
from shardwright.options.base import COMMA_SEPARATED, IS_PATH, capturing, option
from shardwright.options.image import DtypeOption
from shardwright.options.labels import NONE, Labels, entries, parse_labels

RESERVED_FEATURES = ("data", "label", "key", "weight")
_MAX_AXIS = 2**31 - 1  # the index holds sizes in 32 bits
MASK_CODINGS = ("indices", "binary", "blurred", "objects", "colours")

BoxFormat = Literal["xyxy", "yxyx", "xywh", "center_xywh", "rel_xyxy", "rel_yxyx", "rel_xywh", "rel_center_xywh"]


class SourceOptions(DtypeOption):
    format: str | None = option(
        None,
        "folders, idx, cifar, svhn, stl10, planar, numpy, hdf5, csv, parquet, webdataset, tfrecord, coco, voc, yolo, "
        "boxes or masks.  [default: recognised]",
        metavar="NAME",
    )
    files: str | None = option(None, "Of several containers, read those that match.", metavar="GLOB")
    inputs: Literal["images", "archives", "arrays", "vectors"] | None = option(
        None, "In the format folders, what the files are. An archive stands for a folder."
    )
    layout: str | None = option(
        None,
        "What each level of folders means: class, split/class, class/class, */class, none...  [default: recognised]",
        metavar="LEVELS",
    )
    labels: Annotated[Labels, IS_PATH] = option(
        None,
        "A table of file and label (CSV, TSV, JSON, Parquet or Excel), a COCO file or a list of classes. Give it once "
        "for each file, or as a glob, or none.",
        metavar="[SPLIT=]FILE",
        repeat=True,
    )
    split_lists: Annotated[Labels, IS_PATH] = option(
        None, "A file that lists a split's images. Give it once for each, or none.", metavar="[SPLIT=]FILE", repeat=True
    )
    split_map: dict[str, str] | None = option(None, "Rename the source's splits, or merge them.", metavar="OLD=NEW,...")
    unannotated: Literal["skip", "background"] | None = option(
        None, "What an image is that the annotations do not mention.  [default: background for YOLO, otherwise skip]"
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
        None, "A cell of the table holds several labels, with this between them; or none.", metavar="SEPARATOR"
    )
    target: str | None = option(None, "The table's column of numbers to predict.", metavar="COLUMN")
    box_format: BoxFormat | None = option(
        None,
        "A box's four numbers: xyxy, yxyx, xywh or center_xywh in pixels, or with rel_ in front as shares.",
        metavar="FORM",
    )
    yolo_rows: Literal["polygons", "keypoints"] | None = option(None, "What YOLO's rows of over five numbers hold.")
    first_class: int | None = option(
        None, "In YOLO's rows and in masks, the number of the first class.", metavar="N", ge=0, le=255
    )
    masks: Labels = option(
        None, "The folder of masks, or a glob. Give it once for each.", metavar="FOLDER", repeat=True
    )
    mask_names: tuple[str, ...] = option(
        (), "How a mask is named after its image: '*=*_mask'. Give it once for each.", metavar="IMAGE=MASK", repeat=True
    )
    mask_values: str | None = option(
        None,
        f"What masks hold: {', '.join(MASK_CODINGS)}, or each class's level or colour in turn, as in 0,128,255.",
        metavar="CODING",
    )
    mask_band: Literal["gray", "red", "alpha"] | None = option(None, "The band of a mask that holds its values.")
    mask_void: str | None = option(None, "The values in masks that are no class, or none.", metavar="N,...")
    mask_tolerance: int | None = option(
        None, "How far a mask's level or colour may be from its class's.", metavar="N", ge=0, le=127
    )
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

    @field_validator("labels", "split_lists", mode="wrap")
    @classmethod
    def _parse_labels(cls, value: object, _: object) -> Labels:
        """Takes the place of IS_PATH's own rule, which knows nothing of SPLIT=."""
        return parse_labels(value)

    @field_validator("masks", mode="before")
    @classmethod
    def _place_masks(cls, value: object) -> object:
        """A path that leads somewhere is taken so. Any other is a name or a glob, to be found under the source."""
        places = []
        for _, place in entries(value or None):
            if not isinstance(place, str | os.PathLike):
                raise ValueError("it should be a folder or a glob")
            leads_somewhere = storage.is_remote(path := os.fspath(place)) or os.path.exists(os.path.expanduser(path))
            places.append(storage.absolute(path) if leads_somewhere else path)
        distinct = tuple(dict.fromkeys(places))
        return distinct if len(distinct) > 1 else next(iter(distinct), None)

    @field_validator("mask_names", mode="before")
    @classmethod
    def _check_mask_names(cls, value: object) -> object:
        ways = tuple(dict.fromkeys(str(way) for _, way in entries(value)))
        if not all(re.fullmatch(r"[^*=]*\*[^*=]*=[^*]*\*[^*]*", way) for way in ways):
            raise ValueError("write both names without their endings, and * for what they share: '*_sat=*_mask'")
        return ways

    @field_validator("mask_values", "mask_void", mode="before")
    @classmethod
    def _parse_values(cls, value: object, info: ValidationInfo) -> object:
        if value is None:
            return None
        text = re.sub(r"\s", "", ",".join(str(item) for _, item in entries(value))).lower()
        of_classes = info.field_name == "mask_values"
        forms = [r"\d{1,5}", "#[0-9a-f]{6}"] if of_classes else [r"\d{1,5}"]
        items, known = text.split(","), MASK_CODINGS if of_classes else (NONE,)
        listed = any(all(re.fullmatch(form, item) for item in items) for form in forms)
        if text not in known and not (listed and len(set(items)) == len(items) < 255):
            raise ValueError(f"write {', '.join(known)}, or up to 254 different values with commas between them")
        return text

    @field_validator("split_map", mode="before")
    @classmethod
    def _parse_split_map(cls, value: object) -> object:
        if isinstance(value, str):
            value = dict(pair.partition("=")[::2] for pair in value.split(",") if pair.strip())
        if not isinstance(value, Mapping):
            return value
        return {split_name(str(old)): split_name(str(new)) for old, new in sorted(value.items())} or None

    @field_validator("multi_label")
    @classmethod
    def _check_separator(cls, separator: str | None) -> str | None:
        if separator not in (None, NONE) and (not separator or any(map(str.isalnum, separator))):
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
        several = self.multi_label not in (None, NONE)
        if self.labels not in (None, NONE) and self.label_pattern:
            raise ValueError("--labels and --label-pattern both give the labels: drop one")
        if self.target and (several or self.label_column):
            other = "--multi-label" if several else "--label-column"
            raise ValueError(f"--target and {other} both say what is predicted: drop one")
        if self.label_pattern and "class" in (self.layout or ""):
            raise ValueError(f"--layout {self.layout} takes the labels from folders: drop it, or the other labels")
        return self
