import numpy as np
import pytest

import shardwright
from support import builds
from support import sources as make
from support.boxes import (
    BOXES,
    CLASSES,
    LABEL_MAP,
    annotated,
    boxes_in,
    coco,
    detection_example,
    example,
    framed,
    image,
    images,
    masks_in,
    reasons,
    write,
)

BY_PLACE = {"0": [], "1": BOXES["a"], "2": BOXES["b"]}


def records(**options):
    return framed(detection_example(stem, **options) for stem in "cab")


@pytest.mark.parametrize(
    ("files", "classes"),
    [
        ({"train.record": records()}, None),
        ({"train.record": records(texts=False), "pets.pbtxt": LABEL_MAP}, CLASSES),
        ({"data/train.tfrecord.gz": make.gz(records()), "training/map.pbtxt": LABEL_MAP}, CLASSES),
        ({"train/x.tfrecord": records(texts=False), "train/x.pbtxt": LABEL_MAP, "test/x.pbtxt": LABEL_MAP}, CLASSES),
    ],
)
def test_classes_come_from_the_records_or_the_label_map(tmp_path, files, classes):
    assert boxes_in(write(tmp_path, files)) == BY_PLACE and make.opened(tmp_path).classes == classes


def test_one_file_finds_a_label_map_of_a_usual_name(tmp_path):
    write(tmp_path, {"a.record": records(texts=False), "label_map.pbtxt": LABEL_MAP})
    assert boxes_in(tmp_path / "a.record") == BY_PLACE
    assert "is no label map" in make.refusal(write(tmp_path, {"label_map.pbtxt": "item { id: 1 }"}))


def test_without_names_the_ids_stay(tmp_path):
    assert boxes_in(write(tmp_path, {"a.record": records(texts=False)}))["2"] == [("1", 0, 0, 10, 15)]


def test_masks_and_crowds(tmp_path):
    mask = (builds.noise("mask", 20, 40)[..., 0] > 99).astype(np.uint8)
    content = detection_example("b", image__object__mask=[make.png(mask * 255)], image__object__is_crowd=[1])
    assert np.array_equal(masks_in(write(tmp_path, {"a.record": framed([content])}), "a.record:0"), [mask])
    assert annotated(tmp_path)[1]["a.record:0"]["annotation"].objects[0].ignore


def test_lists_of_unequal_length_reject_their_record(tmp_path):
    write(tmp_path, {"a.record": records() + framed([detection_example("a", image__object__bbox__xmax=[0.5])])})
    problem = "rejected damaged annotation: image/object/bbox/xmax does not fit its 2 boxes"
    assert reasons(tmp_path) == {"a.record:3": problem}


def test_imagenets_records_stay_classes(tmp_path):
    write(tmp_path, {"a.record": records(image__class__label=[7])})
    assert make.placed(tmp_path)["a.record:1"] == (None, "7")
    assert "needs boxes" in make.refusal(tmp_path, instance_masks=True)


def test_tfds(tmp_path):
    content = example(image=[image("b")], objects__bbox=[0.0, 0.0, 0.75, 0.25], objects__label=[0])
    write(tmp_path, {"d-train.tfrecord-00000-of-00001": framed([content]), "objects-label.labels.txt": "dog\ncat"})
    assert boxes_in(tmp_path) == {"0": BOXES["b"]}


def test_a_dataset_of_boxes_is_a_source(tmp_path):
    builds.build(write(tmp_path / "s", images() | {"x.json": coco()}), tmp_path / "out")
    assert sorted(boxes_in(tmp_path / "out").values()) == sorted(BOXES.values())
    assert make.opened(tmp_path / "out").classes == shardwright.Dataset.open(tmp_path / "out").classes == CLASSES


def test_a_dataset_of_classes_keeps_its_task(tmp_path):
    write(tmp_path, {"a.record": records()})
    as_classes = make.opened(tmp_path).reading.model_copy(update={"box_format": None, "label_column": "none"})
    source = make.opened(tmp_path, stored=as_classes)
    assert source.task.name == "classes" and "give --box-format rel_yxyx" in " ".join(source.remarks.warnings)
    assert boxes_in(tmp_path, stored=as_classes, box_format="rel_yxyx") == BY_PLACE
