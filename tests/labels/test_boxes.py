import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco

from shardwright.labels import outlines
from shardwright.labels.annotation import Annotation, Object
from shardwright.labels.geometry import Geometry
from shardwright.labels.tasks import TASKS

FRAME = (100, 200)


def placed(*boxes, **more):
    found = TASKS["boxes"].place(
        Annotation(objects=[Object("cat", box) for box in boxes], **more), Geometry(FRAME), str
    )
    return (found.values["boxes"] * (FRAME * 2)).round(2).tolist(), [fault.kind for fault in found.faults]


@pytest.mark.parametrize(
    ("box", "stored", "kinds"),
    [
        ((10, 20, 30, 40), [[10, 20, 30, 40]], []),
        ((-0.9, 20, 30, 200.9), [[0, 20, 30, 200]], []),
        ((10, 20, 30, 201), [[10, 20, 30, 200]], ["box_outside"]),
        ((110, 20, 130, 40), [], ["box_outside"]),
        ((30, 40, 10, 20), [[10, 20, 30, 40]], ["box_inverted"]),
        ((10, 20, 10, 40), [], ["box_empty"]),
        ((10, 20, float("nan"), 40), [], ["box_empty"]),
        ((10, 20, float("inf"), 40), [], ["box_empty"]),
    ],
)
def test_each_fault_of_a_box_is_found(box, stored, kinds):
    assert placed(box) == (stored, kinds)


def test_a_repeated_box_is_kept_and_found():
    assert placed((1, 2, 3, 4), (1, 2, 3, 4)) == ([[1, 2, 3, 4]] * 2, ["box_repeated"])


@pytest.mark.parametrize(("size", "factor"), [((200, 400), 0.5), ((0, 0), 1), ((200, 100), 1)])
def test_a_stated_size_scales_the_boxes_only_if_it_has_the_images_shape(size, factor):
    assert placed((10, 20, 30, 40), size=size) == ([[factor * side for side in (10, 20, 30, 40)]], ["stated_size"])


def filled(outline):
    faults = []
    return outlines.fill(Object("cat", (0, 0, 0.5, 0.5), outline=outline), (4, 6), (4, 6), faults), faults


def test_both_kinds_of_rle_go_down_the_columns():
    mask = np.zeros((4, 6), np.uint8, order="F")
    mask[1:3, 1] = mask[0, 2] = 1
    for counts in ([5, 2, 1, 1, 15], coco.encode(mask)["counts"].decode()):
        found, faults = filled({"size": [4, 6], "counts": counts})
        assert np.array_equal(found, mask) and not faults


@pytest.mark.parametrize(
    "outline",
    [
        None,
        [[1, 1, 3, 3]],
        [[0, 0, 1e30, 0, 1, 1]],
        [[0, 0, 1, 0, 1, 1, 2]],
        {"size": [4, 6], "counts": [5, 2]},
        {"size": [4, 6], "counts": "52"},
        {"size": [4, 6], "counts": "oooo0"},
        {"size": [9, 2], "counts": [18]},
    ],
)
def test_a_useless_outline_gives_the_box_and_a_finding(outline):
    mask, (fault,) = filled(outline)
    assert fault.kind == "outline" and mask.sum() == mask[:2, :3].sum() == 6


@given(st.text(st.characters(min_codepoint=40, max_codepoint=115), max_size=12))
def test_any_text_as_rle_gives_one_mask_every_time(counts):
    (first, _), (second, _) = (filled({"size": [4, 6], "counts": counts}) for _ in range(2))
    assert np.array_equal(first, second) and first.max() <= 1
