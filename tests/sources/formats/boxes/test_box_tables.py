import pytest

from support import sources as make
from support.boxes import BOXES, HEIGHT, WIDTH, annotated, boxes_in, images, reasons, splits_in, table, write

WITH_OBJECTS = {stem: found for stem, found in BOXES.items() if found}


def written(header, row):
    lines = (row(f"{stem}.png", *box) for stem, found in WITH_OBJECTS.items() for box in found)
    return header + "".join(",".join(map(str, line)) + "\n" for line in lines)


@pytest.mark.parametrize(
    "text",
    [
        written("filename,width,height,class,xmin,ymin,xmax,ymax\n", lambda f, *box: (f, WIDTH, HEIGHT, *box)),
        written("", lambda f, c, *box: (f"images/{f}", *box, c)),
        written("label,image,x,y,w,h\n", lambda f, c, x, y, r, b: (c, f, x, y, r - x, b - y)),
        written(
            "image_id,name,bbox_x,bbox_y,bbox_width,bbox_height\n",
            lambda f, c, x, y, r, b: (f[0], c, x, y, r - x, b - y),
        ),
        written(
            "file,class,cx,cy,w,h\n",
            lambda f, c, x, y, r, b: (f, c, (x + r) / 80, (y + b) / 40, (r - x) / 40, (b - y) / 20),
        ),
        written(
            "ImageID,LabelName,XMin,XMax,YMin,YMax\n",
            lambda f, c, x, y, r, b: (f[0], c, x / 40, r / 40, y / 20, b / 20),
        ),
        "Boxes of 2024\r\n\r\n"
        + table(WITH_OBJECTS, "File Name,Class,X Min,Y Min,X Max,Y Max\n").replace(",", ";").replace(";4;", ";4,0;"),
    ],
)
def test_the_titles_say_what_the_numbers_are(tmp_path, text):
    assert boxes_in(write(tmp_path, images("images/") | {"boxes.csv": text})) == WITH_OBJECTS
    assert reasons(tmp_path) == {"images/c.png": "skipped unpaired: the image has no annotation"}


def in_a_cell(root, cell):
    boxes = {"a": [("cat", 30, 2, 35, 10), ("dog", 10, 5, 40, 20)]}
    lines = (f"a,{c},{cell.format(x, y, r, b, w=r - x, h=b - y)}\n" for c, x, y, r, b in boxes["a"])
    write(root, images() | {"train.csv": f"image_id,class,bbox\nb,,\n{''.join(lines)}"})
    return boxes | {"b": []}


def test_four_numbers_in_a_cell_that_cannot_be_corners_have_the_size(tmp_path):
    wanted = in_a_cell(tmp_path, '"[{}, {}, {w}, {h}]"')
    assert boxes_in(tmp_path) == wanted and not make.warnings(tmp_path)


def test_four_numbers_in_a_cell_that_may_be_either_are_a_question(tmp_path):
    wanted = in_a_cell(tmp_path, "{} {} {} {}")
    assert make.choices(tmp_path) == [{"box_format": "xywh"}, {"box_format": "xyxy"}]
    assert boxes_in(tmp_path, box_format="xyxy") == wanted


def test_one_box_an_image_and_no_class_is_only_mentioned(tmp_path):
    write(tmp_path, images("cat/") | {"faces.csv": "image_id,x_1,y_1,width,height\na.png,1,2,3,4\nb.png,1,2,3,4\n"})
    assert make.opened(tmp_path).task.name == "classes" and "--format boxes" in make.warnings(tmp_path)
    for options in ({"format": "boxes"}, {"labels": tmp_path / "faces.csv"}):
        assert boxes_in(tmp_path, **options)["a"] == [("object", 1, 2, 4, 6)]


def test_a_row_without_a_box_is_an_image_without_objects(tmp_path):
    write(tmp_path, images("s/") | {"boxes.csv": table()})
    assert boxes_in(tmp_path / "s", labels=tmp_path / "boxes.csv") == BOXES


def test_splits_come_from_the_tables_names_or_a_column(tmp_path):
    tables = {"train_labels.csv": table({"a": BOXES["a"]}), "test_labels.csv": table({"b": BOXES["b"]})}
    assert splits_in(write(tmp_path / "1", images() | tables)) == {"a.png": "train", "b.png": "test"}
    text = written("file,class,x1,y1,x2,y2,split,group\n", lambda f, *box: (f, *box, "val" if f > "b" else "train", 7))
    assert splits_in(write(tmp_path / "2", images() | {"x.csv": text})) == {"a.png": "train", "b.png": "validation"}
    assert annotated(tmp_path / "2")[1]["a.png"]["group"] == "7"


def test_a_bad_row_rejects_its_image_alone(tmp_path):
    write(tmp_path, images() | {"x.csv": table() + "b.png,cat,1,2,?,4\ngone.png,cat,1,2,3,4\n"})
    assert reasons(tmp_path) == {
        "b.png": "rejected damaged annotation: x.csv line 6: the box '1 2 ? 4' is not four numbers",
        "x.csv:line 7": "skipped unpaired: there is no image 'gone.png'",
    }


def test_shares_under_x_and_y_are_ambiguous(tmp_path):
    write(tmp_path, images() | {"x.csv": "file,class,x,y,w,h\na.png,cat,0.5,0.5,0.2,0.2\n"})
    found = [boxes_in(tmp_path, **options)["a"] for options in make.choices(tmp_path)]
    assert found == [[("cat", 20, 10, 28, 14)], [("cat", 16, 8, 24, 12)]]


def test_a_table_of_classes_that_has_a_box_besides_can_be_read_as_classes(tmp_path):
    write(tmp_path, images() | {"x.csv": table({"a": BOXES["a"][:1], "b": BOXES["b"]})})
    assert make.placed(tmp_path, format="folders", labels=tmp_path / "x.csv")["a.png"] == (None, "cat")
