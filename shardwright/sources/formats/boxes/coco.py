"""COCO's JSON: `images`, `annotations` and `categories`, in a file for each split."""

import contextlib
import json
import math
import pickle
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, Any

from natsort import natsorted

from shardwright.labels.annotation import Annotation, Corners, Fault, Object, Size
from shardwright.options.source import SourceOptions
from shardwright.sources.files import Blob, Tree, names
from shardwright.sources.files.label_files import LabelFile, label_files
from shardwright.sources.formats.boxes import objects
from shardwright.sources.formats.boxes.catalogues import Catalogued, ImageEntry
from shardwright.sources.formats.boxes.json_stream import list_entries
from shardwright.sources.formats.format import Format

_END = 2**21  # bytes. LVIS's categories fill a quarter of that
_CATEGORIES = re.compile(r'"categories"\s*:\s*(?=\[)')


def ends(blob: Blob) -> list[bytes]:
    """The start and the end. The objects reach into one of them, whatever the order of the lists."""
    if (size := blob.length()) <= 2 * _END:
        return [blob.read(0, size)]
    return [blob.head(_END), blob.read(size - _END, _END)]


def _id(value: object) -> str:
    """Exporters mix 1, 1.0 and "1"."""
    whole = isinstance(value, float) and value.is_integer()
    return names.as_unicode(str(int(value) if whole else value))  # type: ignore[call-overload]


def _is_category(item: object) -> bool:
    return isinstance(item, dict) and "id" in item and isinstance(item.get("name"), str | int)


def _parent(categories: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """Roboflow puts the project's name first, as the supercategory of all the others."""
    first, *others = categories or [{}]
    is_parent = others and all(other.get("supercategory") == first["name"] for other in others)
    return first if is_parent and first.get("supercategory") == "none" else None


def _has_objects(blob: Blob, id: str) -> bool:
    return any(isinstance(item, dict) and _id(item.get("category_id")) == id for _, item in list_entries(blob))


def _class_names(
    blob: Blob, categories: Sequence[Any], in_use: Callable[[str], bool]
) -> tuple[dict[str, str], list[str]]:
    """Each category's class by its id, and the classes in the order of the ids. Namesakes are told apart by id."""
    if odd := [item for item in categories if not _is_category(item)]:
        raise blob.error(f"has a category without an id or a name: {odd[0]!r}. Correct it.")
    if twice := [id for id, count in Counter(_id(item["id"]) for item in categories).items() if count > 1]:
        raise blob.error(f"has two categories with the id {twice[0]}. Correct it.")
    ordered = natsorted(categories, key=lambda item: (not _id(item["id"]).startswith("-"), _id(item["id"])[:100]))
    by_id, classes, parent = {}, dict[str, None](), _parent(ordered)
    if parent and parent["name"] not in (item["name"] for item in ordered[1:]) and in_use(_id(parent["id"])):
        parent = None
    for item in ordered:
        id, name = _id(item["id"]), names.as_unicode(str(item["name"])).strip()
        by_id[id] = f"{name} ({id})".strip() if name in classes or not name else name
        if item is not parent:
            classes[by_id[id]] = None
    return by_id, list(classes)


def _categories(blob: Blob) -> list[Any]:
    """They stand at one end of the file, so a large one is seldom read through for them."""
    for text in (end.decode(errors="replace") for end in ends(blob)) if blob.length() > 2 * _END else ():
        for match in _CATEGORIES.finditer(text):
            with contextlib.suppress(ValueError, RecursionError):
                if (found := json.JSONDecoder().raw_decode(text, match.end())[0]) and all(map(_is_category, found)):
                    return list(found)
    return [item for name, item in list_entries(blob) if name == "categories"]


def extent_of(outline: object) -> Corners | None:
    try:
        polygons = [flat for flat in outline if len(flat) >= 6] if isinstance(outline, list) else []
        xs, ys = ([float(number) for flat in polygons for number in flat[axis::2]] for axis in (0, 1))
        return min(ys), min(xs), max(ys), max(xs)
    except (TypeError, ValueError, KeyError, OverflowError):
        return None


def bbox_of(item: dict[str, Any]) -> list[float]:
    """Raises ValueError or TypeError. A file that has been through a table has the whole list in quotes."""
    given = item.get("bbox")
    if isinstance(given, str):
        given = re.findall(r"[^][()\s,]+", given)
    if not (isinstance(given, list) and len(given) == 4):
        raise ValueError
    return list(map(float, given))


def _object(item: dict[str, Any], box_format: str, keep_outline: bool) -> tuple[Object, Corners | None]:
    """With its category's id as the label, and its polygon's extent if that is plainly not its box."""
    outline = item.get("segmentation")
    if isinstance(outline, list) and outline and isinstance(outline[0], int | float | str):
        outline = [outline]
    extent = extent_of(outline)
    box = extent if extent and not item.get("bbox") else objects.corners(bbox_of(item), box_format)
    if extent and not objects.are_apart(box, extent):
        extent = None
    crowd = any(item.get(flag) in (1, "1") for flag in ("iscrowd", "ignore"))
    if keep_outline and isinstance(outline, list) and any(isinstance(n, str) for flat in outline[:1] for n in flat):
        outline = [list(map(float, flat)) for flat in outline]  # numbers in quotes
    outline = outline if keep_outline and isinstance(outline, list | dict) else None
    return Object(_id(item.get("category_id")), box, crowd, outline), extent


def _words(box: Corners) -> str:
    return f"x {box[1]:g} to {box[3]:g}, y {box[0]:g} to {box[2]:g}"


def _annotation(
    spool: IO[bytes], offsets: Sequence[int], size: Size | None, classes: dict[str, str], relative: bool
) -> Annotation:
    found, faults = [], []
    for offset in offsets:
        spool.seek(offset)
        (id, *rest), extent = pickle.load(spool)
        if id not in classes:
            faults.append(Fault("unknown_class", f"there is no category {id}, so its box is left out"))
            continue
        found.append(item := Object(classes[id], *rest))
        if extent and math.isfinite(sum(extent)):
            detail = (
                f"{item.label} has its box at {_words(item.box)}, but its polygon at {_words(extent)}; both are kept"
            )
            faults.append(Fault("outline", detail))
    return Annotation(objects=found, size=size, relative=relative, faults=faults)


def _image_name(image: dict[str, Any]) -> str:
    """LVIS has only the address."""
    name = image.get("file_name") or "/".join(str(image.get("coco_url") or "").split("/")[-2:])
    return names.as_unicode(str(name)).strip()


class Coco(Catalogued):
    def __init__(self, tree: Tree, options: SourceOptions) -> None:
        super().__init__(tree, options)
        blobs = [file.blob for file in label_files(tree, options.labels)]
        listed = (_class_names(blob, _categories(blob), partial(_has_objects, blob))[1] for blob in blobs)
        self.classes = list(dict.fromkeys(name for own in listed for name in own))
        if not self.classes:
            raise blobs[0].error("has no categories.", "Export it again.")

    @contextlib.contextmanager
    def read_catalogue(self, file: LabelFile) -> Iterator[list[ImageEntry]]:
        """An image's objects lie all over the file, so they wait on the disk until its end."""
        blob, listed = file.blob, list[tuple[str, str, Size | None]]()
        offsets, problems, categories = defaultdict[str, list[int]](list), dict[str, str](), []
        with tempfile.TemporaryFile() as spool:
            end = 0
            for name, item in list_entries(blob):
                if name == "categories":
                    categories.append(item)
                elif name in ("images", "annotations") and not isinstance(item, dict):
                    raise blob.error(f"has {item!r} among its {name}, which is not COCO's format. Check --format.")
                elif name == "images":
                    size = objects.stated_size(item.get("height"), item.get("width"))
                    listed.append((_id(item.get("id")), _image_name(item), size))
                elif name == "annotations":
                    own = offsets[image := _id(item.get("image_id"))]
                    try:
                        found, extent = _object(item, self.box_format, self.options.instance_masks)
                        pickled = pickle.dumps((tuple(found), extent))
                    except (TypeError, ValueError, OverflowError, RecursionError):
                        problems[image] = f"annotation {item.get('id')} has no bbox of four numbers"
                        continue
                    own.append(end)
                    end += spool.write(pickled)
            classes, ids = _class_names(blob, categories, lambda _: False)[0], Counter(id for id, _, _ in listed)
            problems |= {id: f"{count} images have this id" for id, count in ids.items() if count > 1}
            problems |= {id: "the image has no file_name" for id, name, _ in listed if not name}
            for id in sorted(offsets.keys() - ids.keys()):
                listed.append((id, "", None))
                problems[id] = f"annotations have the image_id {id}, which no image has"
            annotation = partial(_annotation, spool, classes=classes, relative=objects.is_relative(self.box_format))
            yield [
                ImageEntry(name, f"image {id}", partial(annotation, offsets[id], size), problems.get(id))
                for id, name, size in listed
            ]


FORMAT = Format("coco", "", Coco, (*objects.OPTIONS, "instance_masks"))
