"""The readings of the formats of boxes: their files, their lists of splits, and what their numbers mean."""

import contextlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from shardwright.errors import BuildFailure, ShardwrightError
from shardwright.labels.annotation import Size
from shardwright.options.labels import NONE
from shardwright.sources.files import Blob, names, side_files
from shardwright.sources.files.label_files import label_files
from shardwright.sources.formats.boxes import objects, yolo
from shardwright.sources.formats.boxes.json_stream import list_entries
from shardwright.sources.formats.boxes.tables import read_box_table
from shardwright.sources.formats.boxes.yolo_settings import completed_lists, read_settings
from shardwright.sources.formats.paired import PairedImages
from shardwright.sources.matching.images import Images
from shardwright.sources.questions import choice
from shardwright.sources.recognition import box_files, class_lists, columns, splits
from shardwright.sources.recognition.look import Look
from shardwright.sources.tables import documents
from shardwright.sources.tables.columns import FILE_COLUMNS, GROUP_COLUMNS, ID_COLUMNS, plain

Box = tuple[Sequence[float], Size | None]  # four numbers as they are written, and the size of their image

_BOXES, _FILES = 2000, 200  # in a sample
_MEANINGS = {
    "xywh": "the top left corner and the size",
    "xyxy": "two corners, x first",
    "yxyx": "two corners, y first",
    "center_xywh": "the centre and the size",
}
SPLIT_LIST = r"(train(ing|val)?|val(id(ation)?)?|dev|test(ing)?)([-_]?list)?\.txt"
_USUAL_YAML = re.compile(r"(?i)data(set)?\.ya?ml")


def _misfits(boxes: Sequence[Box], form: str, relative: bool) -> int:
    """How many would be inverted, or lie well outside their image."""
    count = 0
    for numbers, size in boxes:
        ymin, xmin, ymax, xmax = objects.corners(numbers, form)
        height, width = (1, 1) if relative else size if size and min(size) > 0 else (math.inf, math.inf)
        slack = 0.1 * min(abs(ymax - ymin), abs(xmax - xmin)) + (0 if relative else 2)
        count += ymin > ymax or xmin > xmax or min(ymin, xmin) < -slack or ymax > height + slack or xmax > width + slack
    return count


def take_box_format(
    look: Look, where: str, boxes: Sequence[Box], forms: Sequence[str], usual: Sequence[str] = ()
) -> None:
    """The unit is that of most boxes. The form is one that is `usual` in that unit, unless many boxes fit only another."""
    units = Counter(objects.are_shares(numbers) for numbers, _ in boxes)
    relative = units[True] > units[False] or (not units[False] and bool(usual) and objects.is_relative(usual[0]))
    unit, boxes = "rel_" * relative, [box for box in boxes if objects.are_shares(box[0]) is not (not relative)]
    misfits = {form: _misfits(boxes, form, relative) for form in forms}
    fitting = [form for form in forms if misfits[form] <= len(boxes) / 10]
    conventional = next((form for form in forms if unit + form in usual), None)
    if conventional and (misfits[conventional] < max(3, len(boxes) / 4) or not fitting):
        fitting = [conventional]
    elif conventional:
        fitting.append(conventional)
    if len(fitting := fitting or list(forms)) > 1:
        numbers = ", ".join(f"{number:g}" for number in boxes[0][0]) if boxes else "none"
        look.ask(
            f"The four numbers of a box in {where}, such as {numbers}, are {'shares' if relative else 'pixels'} that may mean several things.",
            *(choice(f"They are {_MEANINGS[form]}", box_format=unit + form) for form in fitting),
        )
    look.take(box_format=unit + fitting[0])


def _coco_boxes(blob: Blob) -> Iterator[Box]:
    sizes, found = {}, list[dict[str, Any]]()
    for name, item in list_entries(blob):
        if name == "images" and isinstance(item, dict):
            sizes[str(item.get("id"))] = objects.stated_size(item.get("height"), item.get("width"))
        elif name == "annotations" and isinstance(item, dict) and len(found) < _BOXES:
            found.append(item)
        elif name == "annotations" and (sizes or blob.length() > 2**24):
            break
    for item in found:
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            x, y, third, fourth = map(float, item.get("bbox"))  # type: ignore[arg-type]
            yield (x, y, third, fourth), sizes.get(str(item.get("image_id")))


def coco(look: Look) -> None:
    if not look.answered("labels"):
        read, passed = box_files.coco_files(look, list(look.tree.files))
        look.take_files("labels", read)
        # COCO's own files of keypoints and of test images add no boxes.
        if others := [path for path in passed if not re.match("person_keypoints|image_info", names.name(path))]:
            look.warnings.append(f"The boxes in {names.some(others)} are not read. Choose the files with --labels.")
    if not (files := label_files(look.tree, look.options.labels)):
        raise ShardwrightError(
            f"{look.tree.path} holds no COCO file with boxes.", "Check SOURCE, --exclude and --format."
        )
    if not look.reading.box_format:
        boxes = [box for file in names.spread(files, 16) for box in _coco_boxes(file.blob)]
        take_box_format(look, files[0].path, boxes, ("xywh", "xyxy", "center_xywh"), ("xywh", "rel_xywh"))


def tables(look: Look) -> None:
    if not look.answered("labels"):
        look.take_files("labels", (file.path for file in box_files.box_tables(look, list(look.tree.files))))
    if not (found := [read_box_table(look.tree, file) for file in label_files(look.tree, look.options.labels)]):
        raise ShardwrightError(f"{look.tree.path} holds no table with columns such as xmin, ymin, xmax and ymax.")
    roles = []
    for boxes in found:
        table, free = boxes.table, boxes.free

        def role(option: str, *tiers: Sequence[str]) -> str | None:
            titled = (columns.one_titled(free, tier, option, table.name) for tier in tiers)  # noqa: B023
            return look.settled(option) or next(filter(None, titled), None)

        spelt_out = [plain(column) for column in free if names.named_as_image(table.values(column)[0])]
        if not (
            key := role("key_column", FILE_COLUMNS, spelt_out, ID_COLUMNS[:-2], ID_COLUMNS) or next(iter(free), None)
        ):
            raise ShardwrightError(f"{table.name} has no column of file names.", "Add one.")
        free = [column for column in free if column != table.column(key)]
        label = role("label_column", *box_files.BOX_LABELS, () if table.headed else ("6",))
        roles.append(columns.Roles(key, label, role("split_column", ("split",)), role("group_column", GROUP_COLUMNS)))
        cells = {
            c: table.values(c) for c in free if c not in roles[-1] and not re.search("(?i)width|height|id$|^.$", c)
        }
        if not (label or look.is_rebuild) and (
            likely := [c for c in columns.label_choices(cells) if "label_column" in c.options]
        ):
            one = choice("Every box is of the one class 'object'", label_column=NONE)
            look.ask(f"No column of {table.name} is plainly the class of its boxes.", *likely, one)
    columns.take_roles(look, [boxes.table for boxes in found], roles)
    if not look.reading.box_format:
        unsaid = [boxes for boxes in found if not boxes.box.form] or found
        rows = ((boxes, row) for boxes in unsaid for row in names.spread(range(len(boxes.cells)), _BOXES))
        sample = [(numbers, boxes.size(row)) for boxes, row in rows if (numbers := boxes.numbers(row))]
        box, shares = unsaid[0].box, any(objects.are_shares(numbers) for numbers, _ in sample)
        if box.form or not unsaid[0].table.headed:
            forms, usual = [box.form or "xyxy"], []
        elif len(box.columns) > 1:
            forms, usual = ["xywh", "center_xywh"], ["xywh"]
        else:
            forms, usual = ["xywh", "xyxy", *["center_xywh", "yxyx"] * shares], []
        take_box_format(look, unsaid[0].table.name, sample, forms, usual)


def paired(look: Look) -> PairedImages:
    """The source by the reading so far, for its pairing, which the lists of classes and splits have no part in."""
    source = look.formats[str(look.reading.format)].source(
        look.inventory, look.options.model_copy(update={"labels": None})
    )
    assert isinstance(source, PairedImages)
    return source


def _contents(source: PairedImages) -> Iterator[bytes]:
    files = [source.tree.files[path] for path in names.spread(sorted(source.pairing().owners), _FILES)]
    described = [side for side in side_files.describe(source.tree, files) if side and side.size <= source.side_limit]
    return (content for content in side_files.read(source.tree, described) if isinstance(content, bytes))


def take_lists(look: Look, source: PairedImages, places: Iterable[str]) -> None:
    """The lists of the first of these patterns that has any which name images. Each top folder has its own turn."""
    if look.answered("split_lists"):
        return
    texts = [path for path in look.tree.files if path.lower().endswith(".txt") and path not in source.pairing().owners]
    chosen: dict[str, list[str]] = {}
    for place in places:
        by_top = defaultdict[str, list[str]](list)
        for match in filter(None, (re.fullmatch(f"(?i){place}", path) for path in filter(look.tree.is_wanted, texts))):
            by_top[match[1]].append(match[0])
        for top, paths in by_top.items():
            files, images = [*filter(None, map(look.label_file, paths))], Images(look.tree, source.pairing().images)
            if (
                top not in chosen
                and (lists := splits.read_lists(look, images, files))
                and not (".+_" in place and lists.overlap)
            ):
                chosen[top] = paths
            elif top not in chosen:
                look.warnings.append(
                    f"Too few lines of {names.some(paths)} name one image each, so no split comes from there."
                )
    look.take_files("split_lists", (path for paths in chosen.values() for path in paths))


def voc_places(*kinds: str) -> list[str]:
    return [*(f"((?:.*/)?)ImageSets/{kind}{SPLIT_LIST}" for kind in kinds), f"((?:.*/)?)ImageSets/Main/.+_{SPLIT_LIST}"]


def voc(look: Look) -> None:
    source = paired(look)
    take_lists(look, source, [*voc_places("Main/", "", "Segmentation/"), f"(){SPLIT_LIST}"])
    if not look.reading.box_format:
        found = (re.findall(rb"<[xy]m(?:in|ax)>\s*(-?\d+\.?\d*)", content)[:4] for content in _contents(source))
        take_box_format(look, "the XML files", [([*map(float, box)], None) for box in found if len(box) == 4], ["xyxy"])


def _yolo_settings(look: Look) -> list[str]:
    """Each folder's best file of names. A plain list beside YAML counts only if it has that one's names in another order."""
    paths = [path for path in look.tree.files if look.tree.is_wanted(path)]
    described = []
    for path in islice(filter(documents.is_yaml, paths), 1000):
        is_usual = bool(_USUAL_YAML.fullmatch(names.name(path)))
        with contextlib.suppress(
            *(() if is_usual else (ShardwrightError, BuildFailure))
        ):  # it may be another program's
            found = documents.load(file.blob) if (file := look.label_file(path)) else None
            keys = found.keys() if isinstance(found, dict) else set()
            described += [path] if is_usual or "names" in keys or ("train" in keys and keys & {"nc", "val"}) else []
    usual = {names.folder(path) for path in described if _USUAL_YAML.fullmatch(names.name(path))}
    described = [
        path for path in described if _USUAL_YAML.fullmatch(names.name(path)) or names.folder(path) not in usual
    ]
    lists = [path for path in paths if box_files.NAME_LIST.fullmatch(names.name(path)) and not look.is_partner(path)]
    lists = [path for path in lists if names.name(path).lower() != "labels.txt"] or lists
    classes = {
        path: read_settings(file).classes
        for path in (*described, *lists)
        if (file := look.label_file(path)) and (path in described or file.blob.length())
    }
    if named := [classes[path] for path in described if classes.get(path)]:
        return [
            *described,
            *(
                path
                for path in lists
                if classes.get(path) not in named and sorted(classes.get(path, ())) in map(sorted, named)
            ),
        ]
    return [*described, *lists]


def _take_rows(look: Look, rows: Sequence[Sequence[float]], has_shape: bool) -> None:
    """Rows of one length whose later points lie in the box of their first four numbers may be keypoints."""

    def fits(values: Sequence[float], step: int) -> bool:
        x, y, width, height = values[:4]
        points = [values[at : at + step] for at in range(4, len(values), step)]
        seen = [p for p in points if any(p[:2])]
        flags = step == 2 or all(point[-1] in (0, 1, 2) for point in points)
        return (
            not (len(values) - 4) % step
            and flags
            and all(abs(p[0] - x) <= width * 0.6 and abs(p[1] - y) <= height * 0.6 for p in seen)
        )

    def is_rotated_box(values: Sequence[float]) -> bool:
        return len(values) == 8 and all(
            abs(values[at] + values[at + 4] - values[at + 2] - values[at + 6]) < 0.01 for at in (0, 1)
        )

    alike = len(set(map(len, rows))) == 1 and len(rows[0]) > 5
    if has_shape or (alike and 2 * sum(fits(row, 3) for row in rows) > len(rows)):
        look.take(yolo_rows="keypoints")
    elif (
        alike and len(rows) > 2 and 10 * sum(fits(row, 2) and not is_rotated_box(row) for row in rows) >= 9 * len(rows)
    ):
        look.ask(
            f"Every row has {len(rows[0])} numbers after its class, and no data.yaml has a kpt_shape.",
            choice("A row is a box and its keypoints, of which the box is read", yolo_rows="keypoints"),
            choice("A row is a polygon", yolo_rows="polygons"),
        )
    look.take(yolo_rows="polygons")


def take_first_class(look: Look, numbers: Sequence[int], count: int) -> None:
    """`numbers` are those of a sample, and `count` is how many classes have names."""
    beyond = [number for number in numbers if number >= count > 0]
    if beyond and min(numbers) > 0 and max(numbers) == count:
        look.ask(
            f"The class numbers run from {min(numbers)} to {count}, and there are names for 0 to {count - 1}.",
            choice("The numbers start at 1", first_class=1),
            choice(f"They start at 0, and the boxes of {count} are left out", first_class=0, accept=["unknown_class"]),
        )
    look.take(first_class=0)


def yolo_files(look: Look) -> None:
    source = paired(look)
    paths = [] if look.answered("labels") else _yolo_settings(look)
    files = label_files(look.tree, look.given.labels) or [*filter(None, map(look.label_file, paths))]
    lists = completed_lists(settings := [read_settings(file) for file in files])
    class_lists.check(look, lists, source.pairing().owners)
    look.take_files("labels", paths)
    images = Images(look.tree, source.pairing().images)
    if described := [
        f.path
        for f in files
        if documents.is_yaml(f.path) and (own := splits.read_lists(look, images, [f])) and own.splits
    ]:
        look.take_files("split_lists", described)
    else:
        take_lists(look, source, [f"()(?:data/)?{SPLIT_LIST}"])  # as Darknet and CVAT write them
    if None in (look.reading.box_format, look.reading.yolo_rows, look.reading.first_class):
        rows = []
        for content in _contents(source):
            with contextlib.suppress(ValueError):
                rows += [(label, values) for _, label, values in islice(yolo.rows(content), 100) if len(values) >= 4]
        if not look.reading.yolo_rows:
            _take_rows(look, [values for _, values in rows], any(found.keypoints for found in settings))
        if not look.reading.box_format:
            boxes = [
                (values[:4], None) for _, values in rows if len(values) < 6 or look.reading.yolo_rows == "keypoints"
            ]
            in_pixels = 2 * sum(objects.are_shares(values[:4]) is False for _, values in rows) > len(rows)
            forms = ("center_xywh", "xywh", "xyxy") if boxes or not in_pixels else ("center_xywh",)
            take_box_format(
                look, "the text files", boxes or [((2, 2, 2, 2), None)] * in_pixels, forms, ["rel_center_xywh"]
            )
        if look.reading.first_class is None:
            take_first_class(look, [label for label, _ in rows], max(map(len, lists.values()), default=0))
