"""The same boxes written in each format, and a scan of them without a pipeline."""

import json
import os

import numpy as np

from shardwright.format import tfrecord
from shardwright.images.payload import decode_payload
from shardwright.labels.geometry import Geometry
from shardwright.sources.base import Unread
from support import builds
from support import sources as make

HEIGHT, WIDTH = 20, 40
CLASSES = ["dog", "cat"]
# By the image's stem: class, xmin, ymin, xmax and ymax.
BOXES = {"a": [("cat", 4, 2, 20, 10), ("dog", 10, 5, 40, 20)], "b": [("dog", 0, 0, 10, 15)], "c": []}


def image(name):
    return make.png(builds.noise(name, HEIGHT, WIDTH))


def images(folder="", stems=BOXES):
    return {f"{folder}{stem}.png": image(folder + stem) for stem in stems}


def coco(boxes=BOXES, **more):
    """With gaps in the ids."""
    objects = [(number, *box) for number, found in enumerate(boxes.values()) for box in found]
    content = {
        "images": [
            {"id": n, "file_name": f"{stem}.png", "height": HEIGHT, "width": WIDTH} for n, stem in enumerate(boxes)
        ],
        "annotations": [
            {
                "id": id,
                "image_id": n,
                "category_id": 3 + 4 * CLASSES.index(label),
                "bbox": [x, y, right - x, bottom - y],
            }
            for id, (n, label, x, y, right, bottom) in enumerate(objects)
        ],
        "categories": [{"id": 3 + 4 * n, "name": name} for n, name in enumerate(CLASSES)],
    }
    return json.dumps(content | more)


def xml(boxes, more=""):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = (
        f"<object><name>{box[0]}</name>{more}<bndbox>{corners.format(*box[1:])}</bndbox></object>" for box in boxes
    )
    return f"<annotation><size><width>{WIDTH}</width><height>{HEIGHT}</height></size>{''.join(objects)}</annotation>"


def voc(root="", boxes=BOXES):
    return images(f"{root}JPEGImages/", boxes) | {f"{root}Annotations/{stem}.xml": xml(b) for stem, b in boxes.items()}


def rows(boxes):
    return "".join(
        f"{CLASSES.index(label)} {(x + r) / 2 / WIDTH} {(y + b) / 2 / HEIGHT} {(r - x) / WIDTH} {(b - y) / HEIGHT}\n"
        for label, x, y, r, b in boxes
    )


def yolo(image_folder="images/", label_folder="labels/", boxes=BOXES):
    return images(image_folder, boxes) | {f"{label_folder}{stem}.txt": rows(found) for stem, found in boxes.items()}


def table(boxes=BOXES, header="filename,class,xmin,ymin,xmax,ymax\n"):
    lines = (f"{stem}.png,{','.join(map(str, box))}\n" for stem, found in boxes.items() for box in found or [[""] * 5])
    return header + "".join(lines)


def write(root, files):
    """As files that were last changed long ago, so that their stamps are trusted."""
    for path in make.write(root, files) and files:
        os.utime(root / path, (1e9, 1e9))
    return root


def annotated(path, **options):
    """Each reference by key, with its `annotation`, or with the fate that reading one gave it."""
    source, found = make.opened(path, **options), {}
    for chunk in make.chunks(source):
        chunk = chunk.to_pylist()
        playing = [row for row in chunk if not row["fate"]]
        described = source.annotations([row["annotation"] for row in playing]) if source.annotated else []
        for row, read in zip(playing, described, strict=source.annotated):
            row |= {"fate": read.fate, "reason": read.reason} if isinstance(read, Unread) else {"annotation": read}
        assert found.keys().isdisjoint(row["key"] for row in chunk)
        found |= {row["key"]: row for row in chunk}
    return source, found


def placed(source, annotation):
    def name(label):
        return dict(enumerate(source.classes)).get(int(label)) if annotation.numbered and source.classes else label

    return source.task.place(annotation, Geometry((HEIGHT, WIDTH)), name)


def boxes_in(path, **options):
    """In the form of BOXES."""
    source, found = annotated(path, **options)
    assert source.task.name == "boxes"
    result = {}
    for key, row in found.items():
        if not row["fate"]:
            on_image = placed(source, row["annotation"])
            corners = np.round(on_image.values["boxes"][:, [1, 0, 3, 2]] * ([WIDTH, HEIGHT] * 2), 3).tolist()
            labels = [on_image.classes[at] for at in on_image.values["box_labels"]]
            stem = key.rpartition("/")[2].rpartition(":")[2].removesuffix(".png")
            result[stem] = [(label, *box) for label, box in zip(labels, corners, strict=True)]
    return result


def splits_in(path, **options):
    return {key: row["given_split"] for key, row in annotated(path, **options)[1].items() if not row["fate"]}


def reasons(path, **options):
    """Of all that is left out, but for files that are no images."""
    found = annotated(path, **options)[1]
    return {
        key: f"{r['fate']} {r['reason']}" for key, r in found.items() if r["fate"] and r["reason"] != "not a picture"
    }


def faults(path, **options):
    source, found = annotated(path, **options)
    playing = {key: row["annotation"] for key, row in found.items() if not row["fate"]}
    kinds = {key: [f.kind for f in (*read.faults, *placed(source, read).faults)] for key, read in playing.items()}
    return {key: found for key, found in kinds.items() if found}


def masks_in(path, key, **options):
    """The masks of an image's objects."""
    source, found = annotated(path, instance_masks=True, **options)
    pngs = placed(source, found[key]["annotation"]).values["box_masks"]
    return [decode_payload(png, "png", (0, 0, 1), "uint8")[..., 0] for png in pngs]


def example(**features):
    """From lists, with __ for each slash of a name."""
    kinds = {bytes: "string", float: "float32", int: "int64"}
    lists = (tfrecord.encode_list(n.replace("__", "/"), kinds[type(v[0])], v) for n, v in features.items() if v)
    return tfrecord.example_of(b"".join(lists))


def framed(examples):
    return b"".join(piece for content in examples for piece in tfrecord.frame(content))


def detection_example(stem, texts=True, **more):
    """As the Object Detection API has it, with the ids of LABEL_MAP."""
    labels, *sides = zip(*BOXES[stem], strict=True) if BOXES[stem] else [()] * 5
    corners = {
        f"image__object__bbox__{name}": [value / (WIDTH if name[0] == "x" else HEIGHT) for value in values]
        for name, values in zip(("xmin", "ymin", "xmax", "ymax"), sides, strict=True)
    }
    classes = {
        "image__object__class__label": [1 + CLASSES.index(label) for label in labels],
        "image__object__class__text": [label.encode() for label in labels if texts],
    }
    return example(
        image__encoded=[image(stem)], image__height=[HEIGHT], image__width=[WIDTH], **corners | classes | more
    )


LABEL_MAP = """# pets
item {
  id: 2
  name: 'cat'
  keypoints { id: 9 }
}
item { name: "/m/1" id: 1 display_name: "dog" }"""
