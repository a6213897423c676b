"""An annotation past a limit rejects its image alone, and a small file never takes much memory."""

import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from shardwright import Dataset, ShardwrightError
from shardwright.images.reject import Unreadable
from shardwright.labels import outlines
from shardwright.labels.annotation import Annotation, Object, Painted
from shardwright.labels.geometry import Geometry
from shardwright.labels.tasks.boxes import MAX_OBJECTS, Boxes
from support import boxes
from support import sources as make
from support.builds import build, index

FRAME = (480, 640)


def zigzag(corners):
    return [[number for at in range(corners) for number in (640 * (at % 2), 480 * at / corners)]]


def filled(outline, max_pixels=10**6):
    faults = []
    mask = outlines.fill(Object("cat", (0, 0, 1, 1), outline=outline), FRAME, FRAME, faults, max_pixels)
    assert not faults
    return mask


def test_a_polygon_may_have_any_number_of_corners_along_its_length():
    turn = np.linspace(0, 2 * np.pi, 200_000)
    circle = np.stack([320 + 200 * np.cos(turn), 240 + 200 * np.sin(turn)], 1).ravel().tolist()
    assert filled([circle]).sum() == pytest.approx(np.pi * 200**2, rel=0.01)


@pytest.mark.parametrize(
    ("outline", "said"),
    [
        (zigzag(50_000), "an outline of 32,000,000 pixels in length"),
        (zigzag(2_000) * 2, "an outline of 2,560,000 pixels in length"),
        ([[0, 0, 1, 0, 1, 1]] * 10_001, "10,001 polygons"),
        ({"size": [12_000, 16_000], "counts": [12_000 * 16_000]}, "more than --max-pixels 1000000"),
        ({"size": [12_000, 16_000], "counts": "PPTWg5"}, "more than --max-pixels 1000000"),
        (Painted(make.png(np.zeros((960, 1280), np.uint8))), "more than --max-pixels 1000000"),
    ],
    ids=lambda value: "",
)
def test_an_outline_past_a_limit_is_refused_before_it_is_filled(monkeypatch, outline, said):
    monkeypatch.delattr(coco, "decode")
    with pytest.raises(Unreadable, match=said):
        filled(outline)


def test_too_many_objects_are_refused(tmp_path):
    with pytest.raises(Unreadable, match="100,001 objects"):
        Boxes().place(Annotation(objects=[Object("cat", (0, 0, 1, 1))] * (MAX_OBJECTS + 1)), Geometry(FRAME), str)
    boxes.write(tmp_path, boxes.yolo() | {"labels/b.txt": b"0 .5 .5 .5 .5\n" + b" " * 2**24})
    assert "has over 16,777,216 bytes" in boxes.reasons(tmp_path)["images/b.png"]


def with_large_mask(root, mode):
    make.write(
        root, boxes.images("images/") | {f"masks/{stem}.png": make.png(np.eye(20, 40, dtype="u1")) for stem in "ac"}
    )
    large = Image.new(mode, (8000, 4000))
    large.paste(1, (0, 0, 4000, 4000))
    if mode == "P":
        large.putpalette([0, 0, 0, 128, 0, 0])
    large.save(root / "masks/b.png", compress_level=1)
    return root


@pytest.mark.parametrize("mode", ["L", "P"])
def test_a_large_mask_takes_a_few_bytes_a_pixel(tmp_path, mode):
    with_large_mask(tmp_path, mode)
    tracemalloc.start()
    try:
        source, found = boxes.annotated(tmp_path)
        placed = boxes.placed(source, found["images/b.png"]["annotation"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert placed.amounts == [400, 400] and peak < 4 * 8000 * 4000


def test_max_pixels_holds_for_a_mask(tmp_path):
    build(with_large_mask(tmp_path / "in", "P"), tmp_path / "out", max_pixels=1000, accept="rejected")
    assert "4000×8000 is more than --max-pixels 1000" in index(tmp_path / "out")["images/b.png"]["reason"]
    assert Dataset.open(tmp_path / "out").counts == {"train": 2}


def test_a_stray_class_number_rejects_its_image_and_makes_no_classes(tmp_path):
    source = boxes.write(tmp_path / "in", boxes.yolo() | {"labels/b.txt": "900000 .5 .5 .2 .2\n"})
    build(source, tmp_path / "out", accept="rejected")
    assert "class number 900000" in index(tmp_path / "out")["images/b.png"]["reason"]
    assert Dataset.open(tmp_path / "out").classes == ["0", "1"]


def test_a_stray_label_in_a_container_stops_the_build_until_it_is_renumbered(tmp_path):
    source = make.write(tmp_path / "in", {"a.npz": make.npz(x=make.noise(3, 8, 8), y=[0, 1, 900_000])})
    with pytest.raises(ShardwrightError, match="Label 900000 would make 900,001 classes, of which 3 have images"):
        build(source, tmp_path / "out")
    build(source, tmp_path / "out", renumber=True)
    assert Dataset.open(tmp_path / "out").classes == ["0", "1", "900000"]


def test_a_stray_number_among_the_names_is_refused(tmp_path):
    boxes.write(tmp_path, boxes.yolo() | {"data.yaml": "names:\n  0: dog\n  900000: cat\n"})
    assert "names a class 900000, and the limit is 65,535" in make.refusal(tmp_path)


@pytest.mark.slow
def test_a_build_rejects_the_image_whose_mask_is_past_max_pixels(tmp_path):
    content = json.loads(boxes.coco())
    content["annotations"][2]["segmentation"] = {"size": [200, 400], "counts": [80_000]}
    source = boxes.write(tmp_path / "in", boxes.images() | {"set.json": json.dumps(content)})
    build(source, tmp_path / "out", instance_masks=True, max_pixels=1000, accept="rejected")
    assert [key for key, row in index(tmp_path / "out").items() if row["fate"] == "rejected"] == ["b.png"]
