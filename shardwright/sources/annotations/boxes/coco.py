"""COCO's JSON: `images`, `annotations` and `categories`, in a file for each split."""

import contextlib
import json
import math
import pickle
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO, Any

from natsort import natsorted

from shardwright.errors import BuildFailure, ShardwrightError
from shardwright.labels.annotation import Annotation, Corners, Fault, Object, Size
from shardwright.options.source import SourceOptions
from shardwright.sources.annotations.boxes.boxed_images import stated_size
from shardwright.sources.annotations.boxes.catalogues import Catalogue, Catalogued, ImageEntry
from shardwright.sources.annotations.boxes.image_names import folder_of, stem_of
from shardwright.sources.annotations.boxes.json_stream import list_entries
from shardwright.sources.annotations.evidence import AnnotatedFormat, Sighting
from shardwright.sources.doubts import Doubt, lookalikes
from shardwright.sources.files import Blob, File, Tree, names
from shardwright.sources.layouts.survey import Survey

_HEAD, _END = 2**16, 2**21  # bytes. LVIS's categories fill a quarter of the latter
_MOST_FILES = 32  # in a folder. More are a file for each image
_LISTS = re.compile(rb'"(annotations|licenses|categories|images)"\s*:\s*\[')
_SAME_OBJECTS = re.compile(r"person_keypoints|image_info")  # COCO's own files that add no boxes
_NO_OBJECTS = re.compile(rb'"annotations"\s*:\s*\[\s*\]')
_OBJECT = re.compile(rb'"(bbox|segmentation)"\s*:\s*(\[\s*[-\d[]|\{)')
_SCORE = re.compile(rb'"score"\s*:\s*0\.\d*[1-9]')
_CATEGORIES = re.compile(r'"categories"\s*:\s*(?=\[)')


def _ends(blob: Blob) -> list[bytes]:
    """The start and the end. The objects reach into one of them, whatever the order of the lists."""
    if (size := blob.length()) <= 2 * _END:
        return [blob.read(0, size)]
    return [blob.head(_END), blob.read(size - _END, _END)]


def _has_objects(blob: Blob) -> bool | None:
    """False for COCO with an empty list of them. None for captions, panoptic segments, and any other JSON."""
    if not _LISTS.search(blob.head(_HEAD)):
        return None
    seen = b"".join(_ends(blob))
    if b'"segments_info"' not in seen and b'"image_id"' in seen and _OBJECT.search(seen):
        return True
    return False if _NO_OBJECTS.search(seen) else None


def _id(value: object) -> str:
    """Exporters mix 1, 1.0 and "1"."""
    whole = isinstance(value, float) and value.is_integer()
    return names.as_unicode(str(int(value) if whole else value))  # type: ignore[call-overload]


def _is_category(item: object) -> bool:
    return isinstance(item, dict) and "id" in item and isinstance(item.get("name"), str | int)


def _is_parent(category: dict[str, Any], categories: Sequence[dict[str, Any]]) -> bool:
    """Roboflow puts the project's name first, as the supercategory of all the others."""
    children = (other.get("supercategory") == category["name"] for other in categories[1:])
    return (
        category is categories[0] and category.get("supercategory") == "none" and all(children) and len(categories) > 1
    )


def _class_names(blob: Blob, categories: Sequence[Any]) -> tuple[dict[str, str], list[str]]:
    """Each category's class by its id, and the classes in the order of the ids. Namesakes are told apart by id."""
    if odd := [item for item in categories if not _is_category(item)]:
        raise blob.error(f"has a category without an id or a name: {odd[0]!r}. Correct it.")
    if twice := [id for id, count in Counter(_id(item["id"]) for item in categories).items() if count > 1]:
        raise blob.error(f"has two categories with the id {twice[0]}. Correct it.")
    ordered = natsorted(categories, key=lambda item: (not _id(item["id"]).startswith("-"), _id(item["id"])[:100]))
    by_id, classes = {}, dict[str, None]()
    for item in ordered:
        id, name = _id(item["id"]), names.as_unicode(str(item["name"])).strip()
        by_id[id] = f"{name} ({id})".strip() if name in classes or not name else name
        classes |= {} if _is_parent(item, ordered) else {by_id[id]: None}
    return by_id, list(classes)


def _categories(blob: Blob) -> list[Any]:
    """They stand at one end of the file, so a large one is seldom read through for them."""
    for text in (end.decode(errors="replace") for end in _ends(blob)) if blob.length() > 2 * _END else ():
        for match in _CATEGORIES.finditer(text):
            with contextlib.suppress(ValueError, RecursionError):
                if (found := json.JSONDecoder().raw_decode(text, match.end())[0]) and all(map(_is_category, found)):
                    return list(found)
    return [item for name, item in list_entries(blob) if name == "categories"]


def _extent(outline: object) -> Corners | None:
    try:
        polygons = [flat for flat in outline if len(flat) >= 6] if isinstance(outline, list) else []
        xs, ys = ([number for flat in polygons for number in flat[axis::2]] for axis in (0, 1))
        return float(min(ys)), float(min(xs)), float(max(ys)), float(max(xs))
    except (TypeError, ValueError, KeyError, OverflowError):
        return None


def _object(item: dict[str, Any], keep_outline: bool) -> tuple[Object, Corners | None]:
    """With its category's id as the label, and its polygon's extent if that is plainly not its box."""
    outline = item.get("segmentation")
    if isinstance(outline, list) and outline and isinstance(outline[0], int | float):
        outline = [outline]
    extent = _extent(outline)
    if extent and not item.get("bbox"):
        box = extent
    elif isinstance(item.get("bbox"), list):
        x, y, width, height = map(float, item["bbox"])
        box = y, x, y + height, x + width
    else:
        raise ValueError
    if extent:
        slack = [2 + (extent[axis + 2] - extent[axis]) / 5 for axis in (0, 1, 0, 1)]
        extent = extent if any(abs(a - b) > most for a, b, most in zip(box, extent, slack, strict=True)) else None
    crowd = any(item.get(flag) in (1, "1") for flag in ("iscrowd", "ignore"))
    outline = outline if keep_outline and isinstance(outline, list | dict) else None
    return Object(_id(item.get("category_id")), box, crowd, outline), extent


def _words(box: Corners) -> str:
    return f"x {box[1]:g} to {box[3]:g}, y {box[0]:g} to {box[2]:g}"


def _annotation(spool: IO[bytes], offsets: Sequence[int], size: Size | None, classes: dict[str, str]) -> Annotation:
    objects, faults = [], []
    for offset in offsets:
        spool.seek(offset)
        (id, *rest), extent = pickle.load(spool)
        if id not in classes:
            faults.append(Fault("unknown_class", f"there is no category {id}, so its box is left out"))
            continue
        objects.append(item := Object(classes[id], *rest))
        if extent and math.isfinite(sum(extent)):
            detail = (
                f"{item.label} has its box at {_words(item.box)}, but its polygon at {_words(extent)}; both are kept"
            )
            faults.append(Fault("outline", detail))
    return Annotation(objects=objects, size=size, faults=faults)


def _image_name(image: dict[str, Any]) -> str:
    """LVIS has only the address."""
    name = image.get("file_name") or "/".join(str(image.get("coco_url") or "").split("/")[-2:])
    return names.as_unicode(str(name)).strip()


class Coco(Catalogued):
    def __init__(self, tree: Tree, options: SourceOptions, read: list[Catalogue], passed: list[Catalogue]) -> None:
        super().__init__(tree, options, read)
        blobs = [catalogue.blob(tree) for catalogue in read]
        self.classes = list(dict.fromkeys(name for b in blobs for name in _class_names(b, _categories(b))[1]))
        if not self.classes:
            raise blobs[0].error("has no categories. Export it again.")
        self.remarks.label_files = {
            **self.remarks.label_files,
            **{names.as_unicode(other.path): False for other in passed},
        }
        self.remarks.doubts = lookalikes(self.classes)
        if others := [other.path for other in passed if not _SAME_OBJECTS.match(other.name)]:
            text = f"The boxes in {names.some(others)} are not read. Choose the files with --labels."
            self.remarks.doubts.append(Doubt(text, ("--labels",)))

    def is_catalogue(self, blob: Blob) -> bool:
        return _has_objects(blob) is not None

    @contextlib.contextmanager
    def entries(self, blob: Blob) -> Iterator[list[ImageEntry]]:
        """An image's objects lie all over the file, so they wait on the disk until its end."""
        listed: list[tuple[str, str, Size | None]] = []
        offsets, problems, categories = defaultdict[str, list[int]](list), dict[str, str](), []
        with tempfile.TemporaryFile() as spool:
            end = 0
            for name, item in list_entries(blob):
                if name == "categories":
                    categories.append(item)
                elif name in ("images", "annotations") and not isinstance(item, dict):
                    raise blob.error(f"has {item!r} among its {name}, which is not COCO's format. Check --format.")
                elif name == "images":
                    size = stated_size(item.get("height"), item.get("width"))
                    listed.append((_id(item.get("id")), _image_name(item), size))
                elif name == "annotations":
                    own = offsets[image := _id(item.get("image_id"))]
                    try:
                        found, extent = _object(item, self.instance_masks)
                        pickled = pickle.dumps((tuple(found), extent))
                    except (TypeError, ValueError, OverflowError, RecursionError):
                        problems[image] = f"annotation {item.get('id')} has no bbox of four numbers"
                        continue
                    own.append(end)
                    end += spool.write(pickled)
            classes, ids = _class_names(blob, categories)[0], Counter(id for id, _, _ in listed)
            problems |= {id: f"{count} images have this id" for id, count in ids.items() if count > 1}
            problems |= {id: "the image has no file_name" for id, name, _ in listed if not name}
            for id in sorted(offsets.keys() - ids.keys()):
                listed.append((id, "", None))
                problems[id] = f"annotations have the image_id {id}, which no image has"
            yield [
                ImageEntry(
                    name, f"image {id}", partial(_annotation, spool, offsets[id], size, classes), problems.get(id)
                )
                for id, name, size in listed
            ]


def _jsons(files: Sequence[File]) -> list[Catalogue]:
    found = [file.path for file in files if file.path.lower().endswith(".json")]
    stems = {stem_of(file.path) for file in files if names.named_as_image(file.path)} if found else set()
    found = [path for path in found if stem_of(path) not in stems]
    return [Catalogue(path) for path in sorted(found)] if len(found) <= _MOST_FILES else []


def _kinds(tree: Tree, candidates: Sequence[Catalogue]) -> dict[Catalogue, bool]:
    kinds = {}
    for candidate in candidates:
        with contextlib.suppress(ShardwrightError, BuildFailure):  # the scan names a file that cannot be read
            if (kind := _has_objects(candidate.blob(tree))) is not None:
                kinds[candidate] = kind
    return kinds


def _find(survey: Survey, options: SourceOptions) -> Sighting | None:
    tree = survey.tree
    if given := Catalogue.given(tree, options):
        if not (options.format or (len(kinds := _kinds(tree, given)) == len(given) and any(kinds.values()))):
            return None
        return Sighting(given[0].path, partial(Coco, tree, options, given, []))
    # The usual place comes first, which spares a list of the folders of images.
    usual = [name for name in survey.wanted("") if name.lower() == "annotations"]
    kinds = _kinds(tree, [found for name in usual for found in _jsons(survey.files(f"{name}/"))])
    if not any(kinds.values()):
        kinds = _kinds(tree, [found for files in survey.sample.values() for found in _jsons(files)])
    if not (any(kinds.values()) or (kinds and options.format)):
        return None
    # The same images have keypoints and stuff in further files.
    folders = {folder_of(found.path) for found in kinds if found.name.startswith("instances_")}
    read = [found for found in kinds if found.name.startswith("instances_") or folder_of(found.path) not in folders]
    # A model's predictions have scores. Beside annotations that have none, they are not the truth.
    unscored = [found for found in read if len(read) == 1 or not _SCORE.search(b"".join(_ends(found.blob(tree))))]
    read = unscored if any(kinds[found] for found in unscored) else read
    return Sighting(read[0].path, partial(Coco, tree, options, read, [found for found in kinds if found not in read]))


FORMAT = AnnotatedFormat("coco", "", "boxes", _find, "COCO file with boxes", ("labels", "instance_masks"))
