import shutil

import numpy as np
import pytest

from support import sources as make
from support.boxes import (
    BOXES,
    annotated,
    boxes_in,
    faults,
    image,
    images,
    masks_in,
    reasons,
    splits_in,
    voc,
    write,
    xml,
)

PART = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"


def xmls(pattern, write=xml):
    return {pattern.format(stem): write(found) for stem, found in BOXES.items()}


@pytest.mark.parametrize(
    "files",
    [
        voc(),
        voc("VOCdevkit/VOC2012/"),
        images() | xmls("{}.xml"),
        images() | xmls("{}.png.XML"),
        images("images/val/") | xmls("annotations/xmls/valid/{}.xml"),
        images("photos/") | xmls("boxes/{}.xml"),
        images() | xmls("{}.xml", lambda found: xml(found, PART)),
        images() | xmls("{}.xml", lambda found: f'\n<?xml version="1.0"?>\r\n{xml(found)}'.replace(">4<", "> 4,0 <")),
    ],
)
def test_it_is_recognised_as_tools_export_it(tmp_path, files):
    assert boxes_in(write(tmp_path, files)) == BOXES and not reasons(tmp_path)


def test_the_lists_give_the_splits(tmp_path):
    lists = {"train": "a\n", "val": "b\r\n\r\n", "trainval": "a\nb\nc\n", "test": "gone\n", "cat_test": "a  1\nb -1\n"}
    files = {f"2007/ImageSets/Main/{name}.txt": text for name, text in lists.items()}
    files |= {"2007/ImageSets/Segmentation/test.txt": "a\n", "2012/ImageSets/Main/test.txt": "a\n"}
    write(tmp_path, files | voc("2007/", BOXES | {"d": []}) | voc("2012/", {"a": []}))
    wanted = {"2007/a": "train", "2007/b": "validation", "2007/c": "train", "2012/a": "test"}
    assert splits_in(tmp_path) == {f"{key.replace('/', '/JPEGImages/')}.png": split for key, split in wanted.items()}
    assert reasons(tmp_path) == {
        "2007/JPEGImages/d.png": "skipped in none of the split lists",
        "2007/ImageSets/Main/test.txt:gone": "skipped unpaired: there is no image 'gone'",
    }
    assert make.warnings(tmp_path).endswith("in none of the split lists, and are skipped: 2007/JPEGImages/d.png.")


def test_lists_that_overlap_or_name_nothing_get_a_warning(tmp_path):
    write(tmp_path, voc() | {"ImageSets/Main/train.txt": "x\ny\n"})
    assert len(splits_in(tmp_path)) == 3 and "No line of ImageSets/Main/train.txt" in make.warnings(tmp_path)
    write(tmp_path, {"ImageSets/Main/train.txt": "a\nb\nc", "ImageSets/Main/val.txt": "a"})
    assert splits_in(tmp_path)["JPEGImages/a.png"] == "validation" and "overlap in 1" in make.warnings(tmp_path)


def test_files_without_one_partner(tmp_path):
    more = {"JPEGImages/d.png": image("d"), "Annotations/e.xml": xml([]), "JPEGImages/a.jpg": image("a")}
    found = reasons(write(tmp_path, voc() | more))
    assert found.pop("JPEGImages/a.jpg") == found.pop("JPEGImages/a.png") != "" and found == {
        "JPEGImages/d.png": "skipped unpaired: the image has no annotation",
        "Annotations/e.xml": "skipped unpaired: there is no image of this name",
    }


def test_a_point_is_a_pixel_and_a_placeholder_is_nothing(tmp_path):
    write(tmp_path, voc(boxes={"a": [("cat", 5, 6, 5, 6), ("cat", 40, 20, 40, 20), ("cat", 0, 0, 0, 0)]}))
    assert boxes_in(tmp_path) == {"a": [("cat", 5, 6, 6, 7), ("cat", 39, 19, 40, 20)]}
    assert faults(tmp_path) == {"JPEGImages/a.png": ["box_empty"] * 3}


def test_difficult_objects_are_marked(tmp_path):
    write(tmp_path, voc() | {"Annotations/b.xml": xml(BOXES["b"], "<difficult>1</difficult>")})
    objects = [item for row in annotated(tmp_path)[1].values() for item in row["annotation"].objects]
    assert [item.ignore for item in objects] == [False, False, True]


def test_instances_are_numbered_as_the_objects(tmp_path):
    instances = np.zeros((20, 40), np.uint8)
    instances[2:10, 4:9], instances[5:, 10:], instances[0] = 1, 2, 255
    write(tmp_path, voc() | {"SegmentationObject/a.png": make.png(instances)})
    first, second = masks_in(tmp_path, "JPEGImages/a.png")
    assert np.array_equal(first, instances == 1) and np.array_equal(second, instances == 2)
    assert faults(tmp_path, instance_masks=True) == {"JPEGImages/b.png": ["outline"]}
    assert reasons(tmp_path) == {"SegmentationObject/a.png": "skipped a mask: of a kind that is not read"}


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (xml(BOXES["b"])[:-9], "is not XML"),
        (xml([("cat", 1, 2, "", 4)]), "'' for its bndbox/xmax"),
        (xml([("", 1, 2, 3, 4)]), "no name"),
        ("<svg/>", "not in Pascal VOC's format"),
        ('<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]>' + xml([("&b;", 1, 2, 3, 4)]), "declares entities"),
        ('<!DOCTYPE a [<!ENTITY b SYSTEM "a.xml">]>' + xml([("&b;", 1, 2, 3, 4)]), "declares entities"),
    ],
)
def test_a_damaged_file_rejects_its_image_alone(tmp_path, content, problem):
    (key, reason), *others = reasons(write(tmp_path, voc() | {"Annotations/b.xml": content})).items()
    assert (key, others) == ("JPEGImages/b.png", [])
    assert reason.startswith("rejected damaged annotation: Annotations/b.xml") and problem in reason


def test_the_masks_are_read_where_they_are_named_or_there_are_no_boxes(tmp_path):
    mask = make.png(np.tri(20, 40, dtype=np.uint8))
    write(tmp_path, voc() | {f"SegmentationClass/{stem}.png": mask for stem in BOXES})
    assert boxes_in(tmp_path) == BOXES and "--format masks" in make.warnings(tmp_path)
    for options in ({"format": "voc"}, {}):
        assert make.opened(tmp_path, masks=str(tmp_path / "SegmentationClass"), **options).task.name == "masks"
    shutil.rmtree(tmp_path / "Annotations")
    assert np.array_equal(
        annotated(tmp_path, format="voc")[1]["JPEGImages/a.png"]["annotation"].mask.values, np.tri(20, 40)
    )


def test_a_few_files_among_classes_are_only_mentioned(tmp_path):
    write(tmp_path, images("cat/") | images("dog/", "def") | {"cat/a.xml": xml(BOXES["a"])})
    assert make.opened(tmp_path).task.name == "classes" and "--format voc" in make.warnings(tmp_path)
    assert boxes_in(tmp_path, format="voc") == {"a": BOXES["a"]}
