"""Boxes, as COCO, Pascal VOC, YOLO and tables have them."""

import json
from xml.sax.saxutils import escape

from support.truth.facts import HEIGHT, WIDTH, grouped, join, png


def _coco_file(draft, samples, file_name, classes, form):
    first_id = 0 if draft.has("ids from 0") else 1
    number = str if draft.has("quoted numbers") else lambda value: value
    images, annotations = [], []
    for image_id, sample in enumerate(samples, first_id):
        images.append({"id": image_id, "file_name": file_name(sample), "height": HEIGHT, "width": WIDTH})
        for box in sample.boxes:
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": classes.index(box.label) + first_id,
                    "bbox": [number(value) for value in box.numbers(form(sample))],
                    "iscrowd": 0,
                }
            )
    categories = [{"id": at, "name": name} for at, name in enumerate(classes, first_id)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    return draft.text(json.dumps(document, indent=1).splitlines())


def coco(draft):
    """One file for each split under annotations/, or one in each folder of images, as Roboflow writes them."""
    in_each_folder = draft.random.random() < 0.5
    form = "rel_xywh" if draft.has("shares") else "xyxy" if draft.has("corners") else "xywh"
    newcomers = draft.newcomers()

    def path(sample):
        return join(
            draft.folder(sample) if in_each_folder else join(draft.spelt[sample.split] or "images", sample.site),
            draft.name(sample),
        )

    def file_name(sample):
        return draft.mention(path(sample), join("" if in_each_folder else sample.site, draft.name(sample)))

    def document(sample):
        if in_each_folder:
            return join(draft.folder(sample), "_annotations.coco.json")
        return f"annotations/instances_{draft.spelt[sample.split] or 'default'}.json"

    def form_of(sample):
        other = "xywh" if draft.has("shares") else "rel_xywh"
        return other if sample in newcomers else form

    if draft.has("no objects"):
        draft.victim.boxes = []
    for name, samples in grouped(draft.samples, document).items():
        unlisted = draft.victim if draft.has("missing annotation") else None
        for sample in samples:
            draft.add_image(sample, path(sample), None if sample is unlisted else sorted(sample.boxes))
        listed = [sample for sample in samples if sample is not unlisted]
        classes = draft.class_order(draft.victim in samples)
        draft.files[name] = _coco_file(draft, listed, file_name, classes, form_of)
        if name == document(newcomers[0]):
            draft.later[name] = _coco_file(draft, [*newcomers, *listed], file_name, classes, form_of)
    draft.later |= {path(sample): png(sample.pixels) for sample in newcomers}


def _voc_file(draft, sample, path, form):
    lines = ["<annotation>", f"<filename>{escape(draft.name(sample))}</filename>"]
    lines.append(f"<path>{escape(draft.mention(path))}</path>")
    lines.append(f"<size><width>{WIDTH}</width><height>{HEIGHT}</height><depth>3</depth></size>")
    for box in sample.boxes:
        corners = zip(("xmin", "ymin", "xmax", "ymax"), box.numbers(form), strict=True)
        inner = "".join(f"<{tag}>{number}</{tag}>" for tag, number in corners)
        lines.append(f"<object><name>{box.label}</name><difficult>0</difficult><bndbox>{inner}</bndbox></object>")
    return draft.text([*lines, "</annotation>"])


def voc(draft):
    """The devkit's folders with lists of splits, or XML beside each image, as LabelImg saves it."""
    is_devkit = not draft.has("namesakes") and draft.random.random() < 0.5
    form, other_form = ("rel_xyxy", "xyxy") if draft.has("shares") else ("xyxy", "rel_xyxy")

    def paths(sample):
        folders = ("JPEGImages", "Annotations") if is_devkit else (draft.spelt[sample.split],) * 2
        return join(folders[0], sample.site, draft.name(sample)), join(
            folders[1], sample.site, draft.side_name(sample, ".xml")
        )

    if draft.has("no objects"):
        draft.victim.boxes = []
    draft.is_damaged = draft.has("empty annotation")
    for sample in draft.samples:
        image, side = paths(sample)
        is_annotated = draft.add_side_file(sample, side, _voc_file(draft, sample, image, form))
        draft.add_image(sample, image, sorted(sample.boxes) if is_annotated else None)
    if is_devkit and len(draft.spelt) > 1:
        for split, samples in grouped(draft.samples, lambda sample: sample.split).items():
            lines = [join(sample.site, sample.stem) for sample in samples]
            draft.files[f"ImageSets/Main/{draft.spelt[split]}.txt"] = draft.text(lines)
    for sample in draft.newcomers():
        image, side = paths(sample)
        draft.later |= {image: png(sample.pixels), side: _voc_file(draft, sample, image, other_form)}


def _yolo_file(draft, sample, classes, form):
    first = 1 if draft.has("classes from 1") else 0
    rows = ([classes.index(box.label) + first, *box.numbers(form)] for box in sample.boxes)
    return draft.text(" ".join(map(str, row)) for row in rows)


def _yolo_images(draft, paths, classes_of):
    """An image with no text file, or an empty one, is background."""
    form, other_form = ("center_xywh", "rel_center_xywh") if draft.has("pixels") else ("rel_center_xywh", "center_xywh")
    for sample in draft.samples:
        image, side = paths(sample)
        is_annotated = draft.add_side_file(sample, side, _yolo_file(draft, sample, classes_of(sample), form))
        draft.add_image(sample, image, sorted(sample.boxes) if is_annotated else [])
    for sample in draft.newcomers():
        image, side = paths(sample)
        draft.later |= {image: png(sample.pixels), side: _yolo_file(draft, sample, draft.classes, other_form)}


def ultralytics(draft):
    """images/ and labels/ with a data.yaml, which names each split's folder or list."""
    has_lists = len(draft.spelt) > 1 and not draft.has("namesakes") and draft.random.random() < 0.3
    is_split_first = draft.random.random() < 0.5

    def folder(kind, split):
        name = "" if has_lists else draft.spelt[split]
        return join(name, kind) if is_split_first else join(kind, name)

    def paths(sample):
        image = join(folder("images", sample.split), sample.site, draft.name(sample))
        return image, join(folder("labels", sample.split), sample.site, draft.side_name(sample, ".txt"))

    _yolo_images(draft, paths, lambda _: draft.classes)
    settings = []
    for split, samples in grouped(draft.samples, lambda sample: sample.split).items():
        place = f"{draft.spelt[split]}.txt" if has_lists else folder("images", split)
        if has_lists:
            draft.files[place] = draft.text(draft.mention(paths(own)[0], f"./{paths(own)[0]}") for own in samples)
        if key := {"train": "train", "validation": "val", "test": "test"}.get(split):
            settings.append(f"{key}: {draft.mention(place)}")
    if draft.random.random() < 0.5:
        settings += [f"nc: {len(draft.classes)}", f"names: {draft.classes}"]
    else:
        settings += ["names:", *(f"  {at}: {name}" for at, name in enumerate(draft.classes))]
    draft.files["data.yaml"] = draft.text(settings)


def yolo_beside_images(draft):
    """As LabelImg saves it, with a classes.txt in each folder."""

    def classes_of(sample):
        return draft.class_order(draft.folder(sample) == draft.folder(draft.victim))

    def paths(sample):
        return join(draft.folder(sample), draft.name(sample)), join(
            draft.folder(sample), draft.side_name(sample, ".txt")
        )

    _yolo_images(draft, paths, classes_of)
    for sample in draft.samples:
        draft.files[join(draft.folder(sample), "classes.txt")] = draft.text(classes_of(sample))


_TITLES = {
    "xyxy": ("xmin", "ymin", "xmax", "ymax"),
    "yxyx": ("ymin", "xmin", "ymax", "xmax"),
    "xywh": ("x", "y", "width", "height"),
    "center_xywh": ("x_center", "y_center", "width", "height"),
}


def box_table(draft):
    """A row for each box. The titles tell the form of the numbers, unless all four are in one cell."""
    form = draft.random.choice(list(_TITLES))
    if draft.has("one cell"):
        form = draft.random.choice(["xyxy", "xywh"])
    unit, other_unit = ("rel_", "") if draft.has("shares") else ("", "rel_")

    def path(sample):
        return join("images", draft.folder(sample), draft.name(sample))

    def rows(sample, unit):
        name = draft.mention(path(sample), None if draft.has("namesakes") else draft.name(sample))
        for box in sample.boxes:
            numbers = box.numbers(unit + form)
            cells = {"bbox": str(numbers)} if draft.has("one cell") else dict(zip(_TITLES[form], numbers, strict=True))
            yield {"filename": name, "class": box.label, **cells}

    table = []
    for sample in draft.samples:
        is_listed = not (sample is draft.victim and draft.has("missing annotation"))
        draft.add_image(sample, path(sample), sorted(sample.boxes) if is_listed else None)
        table += rows(sample, unit) if is_listed else []
    draft.files["boxes.csv"] = draft.table(table)
    draft.flags += ["--labels", "{source}/boxes.csv"]

    first, last = draft.newcomers()
    draft.later |= {path(sample): png(sample.pixels) for sample in (first, last)}
    draft.later["boxes.csv"] = draft.table([*rows(first, other_unit), *table, *rows(last, other_unit)])
