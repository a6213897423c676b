"""Damaged annotation files give our own error, a rejected image or a finding, and never another exception."""

import json
import os
import random
import re

import pytest

from shardwright.errors import ShardwrightError
from support import sources as make
from support.boxes import (
    BOXES,
    LABEL_MAP,
    annotated,
    coco,
    detection_example,
    framed,
    images,
    placed,
    table,
    voc,
    xml,
    yolo,
)
from support.damage import damaged

ROUNDS = int(os.environ.get("SHARDWRIGHT_DAMAGE_ROUNDS", 60))
ODD = [
    "",
    "-1",
    "1e999",
    "nan",
    "NaN",
    "9" * 400,
    "9" * 5000,
    "null",
    "true",
    "[]",
    "{}",
    "[[]]",
    '"x"',
    '"\\ud800"',
    "[" * 3000,
    "\0",
    "٣",
    "²",
    "1e-320",
    "../..",
    "/",
]


def outlined():
    content = json.loads(coco())
    outlines = [
        [[4, 2, 20, 2, 20, 10]],
        {"size": [20, 40], "counts": [205, 15, 580]},
        {"size": [20, 40], "counts": "]6?Tb0"},
    ]
    for item, outline in zip(content["annotations"], outlines, strict=True):
        item |= {"segmentation": outline, "iscrowd": 0}
    return json.dumps(content)


POLYGON = "<polygon><x1>1</x1><y1>1</y1><x2>9</x2><y2>1</y2><x3>9</x3><y3>9</y3></polygon>"
YAML = "path: ..\ntrain: [images]\nval: val.txt\nnc: 2\nnames:\n  0: dog\n  1: cat\n"
MASK = make.png(make.noise(1, 2, 4)[0, ..., 0])
# The sound files, and those that are damaged in turn.
SAMPLES = {
    "coco": (images(), {"set.json": outlined()}),
    "voc": (voc(), {"Annotations/a.xml": '<?xml version="1.0" encoding="utf-8"?>' + xml(BOXES["a"], POLYGON)}),
    "voc lists": (
        voc(),
        {
            "ImageSets/Main/train.txt": "a\nb 1\n",
            "SegmentationObject/a.png": make.png(make.noise(1, 20, 40)[0, ..., 0] % 3),
        },
    ),
    "yolo": (yolo(), {"labels/a.txt": "1 .3 .3 .4 .4\n0 0 0 1 0 1 1\n", "classes.txt": "dog\ncat\n"}),
    "yolo settings": (yolo(), {"data.yaml": YAML, "val.txt": "images/b.png\n"}),
    "tfrecord": ({}, {"a.record": detection_example("b", False, image__object__mask=[MASK]), "a.pbtxt": LABEL_MAP}),
    "boxes": (images(), {"set.csv": table()}),
    "boxes in a cell": (
        images(),
        {"set.csv": 'file,width,height,class,bbox,split,iscrowd\na.png,40,20,1,"[9,2,3,4]",val,0\n'},
    ),
}


def with_odd_value(content, chance):
    """Damage that leaves the syntax whole, and so gets past the parser."""
    start, end = chance.choice([match.span() for match in re.finditer(rb'"[^"]*"|[\w.]+|\[[^][]*\]', content)])
    return content[:start] + chance.choice(ODD).encode() + content[end:]


def write(root, files):
    """A checksum would stop the damage to a record before any parser saw it, so it is added last."""
    return make.write(root, {name: framed([c]) if name.endswith(".record") else c for name, c in files.items()})


def is_noticed(path, options):
    try:
        source, found = annotated(path, **options)
    except ShardwrightError:
        return True
    for row in found.values():
        (row["key"] + (row["reason"] or "")).encode()
        if source.annotated and not row["fate"]:
            on_image = placed(source, row["annotation"])
            assert ((on_image.values["boxes"] >= 0) & (on_image.values["boxes"] <= 1)).all()
            repr([text.encode() for text in (*on_image.classes, *(fault.detail for fault in on_image.faults))])
    return any(row["fate"] == "rejected" for row in found.values())


@pytest.mark.parametrize("kind", SAMPLES)
def test_damage_gives_only_our_own_errors(tmp_path, kind):
    sound, files = SAMPLES[kind]
    files = {name: content.encode() if isinstance(content, str) else content for name, content in files.items()}
    format = kind.split()[0]
    options = {} if format == "boxes" else {"instance_masks": True}
    assert not is_noticed(write(tmp_path, sound | files), options)
    noticed = 0
    for seed in range(ROUNDS):
        chance = random.Random(seed)
        name = chance.choice(sorted(files))
        write(tmp_path, files | {name: chance.choice([damaged, with_odd_value])(files[name], chance)})
        noticed += is_noticed(tmp_path, chance.choice([{}, options | {"format": format}]))
    assert noticed
