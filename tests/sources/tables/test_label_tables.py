import json
import math

import pytest

from shardwright import Dataset, ShardwrightError
from shardwright.format.tfrecord import encode_features
from support import sources as make
from support.builds import build, class_folders, records
from support.sources import write

FILES = ["img/007.png", "img/12.png", "img/é b.png"]
RIGHT = {"img/007.png": (None, "NA"), "img/12.png": (None, "a, b"), "img/é b.png": (None, "None")}
CLEAN = 'file,label\n007.png,NA\n12.png,"a, b"\né b.png,None\n'
BODY = CLEAN.partition("\n")[2]
RECORDS = [{"file": "007", "label": "NA"}, {"file": 12, "label": "a, b"}, {"label": "None", "file": "é b"}]


@pytest.fixture
def ask(tmp_path):
    """Put a question to a folder with a table."""

    def answer(question, table, files=FILES, **options):
        write(tmp_path, {"l.csv": table})
        return question(write(tmp_path / "in", files), labels=tmp_path / "l.csv", **options)

    return answer


SAVED = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": "file;label\n007.png;NA\n12.png;a, b\né b.png;None",
    "sep line": "sep=;\nfile;label\n007.png;NA\n12.png;a, b\né b.png;None",
    "tabs": "file\tlabel\n007.png\tNA\n12.png\ta, b\né b.png\tNone\n",
    "spaces": '007.png NA\n12.png   "a, b"\n"é b.png" None\n',
    "no header": BODY,
    "title": "Labels, second pass\nExported 2024-01-05,\n\n" + CLEAN,
    "title and no header": "My labels,\n" + BODY,
    "title that names a file": "Starting at,007.png\n" + CLEAN,
    "empty rows and columns": "\n" + CLEAN.replace("\n", ",,\n,,,\n") + "\n\n",
    "padding": ' File Name , LABEL\n007.png , NA \n12.png, "a, b"\né b.png,None\n',
    "other titles": "photo,species\n" + BODY,
    "label first": 'NA,007.png\n"a, b",12.png\nNone,é b.png\n',
    "pandas index": ',id,breed\n0,007,NA\n1,12,"a, b"\n2,é b,None\n',
    "backslashes": 'path,class\nimg\\007.png,NA\n.\\img\\12.png,"a, b"\nin\\img\\é b.png,None\n',
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "zeros and case lost": 'id,label\n7,NA\n12.0,"a, b"\nÉ B.PNG,None\n',
    "joined files": CLEAN + CLEAN,
    "JSON Lines": "\n".join(map(json.dumps, RECORDS)) + "\n\n",
    "JSON list": json.dumps(RECORDS, indent=2),
    "JSON Lines with commas": ",\n".join(map(json.dumps, RECORDS)),
    "Parquet": make.parquet({"id": ["007", "12", "é b"], "label": ["NA", "a, b", "None"]}),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_as_people_save_it(ask, how):
    found = ask(make.scanned, SAVED[how])
    assert {key: (r["given_split"], r["class_name"]) for key, r in found.items() if r["fate"] != "skipped"} == RIGHT


def test_every_fault_shows_with_its_line(ask):
    table = "id,label\n0031,x\n\n1,a\n2,\n3,a\n3,b\n1,a\n,z\n"
    assert ask(make.left_out, table, [f"{n}.png" for n in range(1, 5)]) == {
        "l.csv:2": ("rejected", "no file for the row: line 2 has '0031'"),
        "2.png": ("rejected", "empty label: line 5"),
        "3.png": ("rejected", "two labels: 'a' on line 6, 'b' on line 7"),
        "l.csv:7": ("skipped", "repeated row: line 7 repeats line 6"),
        "l.csv:8": ("skipped", "repeated row: line 8 repeats line 4"),
        "l.csv:9": ("rejected", "no file for the row: line 9 has ''"),
        "4.png": ("skipped", "no row in the label table"),
    }


@pytest.mark.parametrize("first", ["gone.png,c", "99,c", "gone,a"])
def test_a_first_row_without_a_file_is_no_header(ask, first):
    assert list(ask(make.left_out, f"{first}\n1,a\n2,b\n", ["1.png", "2.png"])) == ["l.csv:1"]


def test_numbered_files_are_not_paired_with_row_numbers_or_labels(ask):
    files, right = ["0.png", "1.png", "2.png"], {"0.png": (None, "1"), "1.png": (None, "2"), "2.png": (None, "0")}
    assert ask(make.placed, ",id,label\n0,2,0\n1,0,1\n2,1,2\n", files) == right
    assert ask(make.placed, "2.png,0\n0.png,1\n1.png,2\n", files) == right
    assert "--key-column" in ask(make.refusal, "n,photo,label\n0,2,0\n1,0,1\n2,1,2\n", files)
    assert ask(make.placed, "n,photo,label\n0,2,0\n1,0,1\n2,1,2\n", files, key_column="Photo") == right
    assert ask(make.placed, "0,2,0\n1,0,1\n2,1,2\n", files, key_column=2, label_column=3) == right


def test_an_id_in_two_folders_names_both_unless_its_split_decides(ask):
    files = ["train/1.png", "val/1.png"]
    assert ask(make.outcomes, "id,label\n1,a\n", files) == [
        {"train/1.png": ("train", "a")},
        {"val/1.png": ("validation", "a")},
    ]
    assert ask(make.warnings, "id,label\n1,a\n", files, exclude=["val"]) == ""
    found = ask(make.placed, "id,label,set\n1,a,Training\n1,b,val\n", files)
    assert found == {"train/1.png": ("train", "a"), "val/1.png": ("validation", "b")}


def test_splits_and_groups(ask):
    table = "file,label,split,patient,group\n007,a,VAL,p1,g\n12,a,extra,p2,\n"

    def columns(**options):
        return [(r["given_split"], r["group"]) for r in ask(make.scanned, table, FILES[:2], **options).values()]

    assert columns() == [("validation", "g"), ("extra", None)]
    assert columns(group_column="patient", split_column="none") == [(None, "p1"), (None, "p2")]


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (("1", "-2"), "int64", (1, -2)),
        (("TRUE", "false"), "int64", (1, 0)),
        (("1", ""), "float32", (1.0, math.nan)),
        (("1e3", "NA"), "float32", (1000.0, math.nan)),
        (("1,5", "2"), "float32", (1.5, 2.0)),
        (("1,250.25", "2"), "float32", (1250.25, 2.0)),
        (("1.250,25", "1.200"), "float32", (1250.25, 1200.0)),
        (("1\xa0200", "\u22123"), "int64", (1200, -3)),
        (("1,200,000", "2"), "int64", (1200000, 2)),
        (("0.125", "1.250"), "float32", (0.125, 1.25)),
        (("\uff11\uff0e\uff15", "#DIV/0!"), "float32", (1.5, math.nan)),
        (("1,2,3", "4"), "string", ("1,2,3", "4")),
        (("007", "12"), "string", ("007", "12")),
        (("123456789", ""), "string", ("123456789", "")),
    ],
)
def test_kept_columns_are_typed(ask, cells, kind, values):
    table = "file;label;x\n007;a;{}\n12;b;{}\n".format(*cells)
    assert ask(make.opened, table, FILES[:2], keep_columns="x").features == {"x": kind}
    found = ask(make.scanned, table, FILES[:2], keep_columns="x")
    assert [row["features"] for row in found.values()] == [encode_features({"x": value}) for value in values]


def test_rows_of_units_and_totals_do_not_change_a_type(ask):
    table = "file,label,age\n,,years\n007,1.0,3\n12,2.0,4\nTotal,all,\n"
    found = ask(make.scanned, table, FILES[:2], keep_columns="age").values()
    assert [(row["class_name"], row["features"]) for row in found if not row["fate"]] == [
        ("1", encode_features({"age": 3})),
        ("2", encode_features({"age": 4})),
    ]


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        ("2.0 0.0 10.0", "2 0 10"),
        ("2.000000000000000000e+00 0E+00 1.0E+01", "2 0 10"),
        ("\uff12 2.0 2", "2 2 2"),
        ("2.0 2.5 3.0", "2.0 2.5 3.0"),
        ("02 2 1E5", "02 2 1E5"),
        ("+1 1 -1", "+1 1 -1"),
    ],
)
def test_whole_numbers_name_a_class_however_they_are_written(ask, cells, classes):
    table = "file,label\n007,{}\n12,{}\né b,{}\n".format(*cells.split())
    assert [label for _, label in ask(make.placed, table).values()] == classes.split()


@pytest.mark.parametrize(
    ("last", "warning"),
    [
        ("2,2", ""),
        ("2,about 2", "l.csv line 4: 'about 2' is no number, so 'x' is all text."),
        ("n/a,2", "l.csv line 4: 'n/a' is taken as a class, though most are numbers."),
    ],
)
def test_a_stray_value_is_named(ask, last, warning):
    assert ask(make.warnings, f"file,label,x\n007,0,1.5\n12,1,2\né b,{last}\n", keep_columns="x") == warning


def test_an_empty_label_on_the_first_line_is_no_title(ask):
    assert ask(make.left_out, "007,\n12,a\n", FILES[:2]) == {FILES[0]: ("rejected", "empty label: line 1")}


@pytest.mark.parametrize(
    ("table", "options", "labels"),
    [
        ("007.png,a;b\né b.png,c;d\n", {}, ["a;b", "c;d"]),
        ("007.png;a,b\né b.png;c,d\n", {}, ["a,b", "c,d"]),
        ("007.png,target,set\né b.png,dog,x\n", {"label_column": 2}, ["target", "dog"]),
        ("file\n007.png\né b.png\n", {"label_column": "none"}, [None, None]),
        ("2\nSmiling Young\n007.png -1  1\n12.png  1 -1\n", {"label_column": "Young"}, ["1", "-1"]),
    ],
)
def test_the_files_decide_the_separator_and_the_header(ask, table, options, labels):
    assert [label for _, label in ask(make.placed, table, **options).values()] == labels


def test_paths_outside_the_source_need_leave(ask, tmp_path):
    write(tmp_path, ["away/1.png", "away/2.png"])
    table = f"file,label\n{tmp_path}/in/img/12.png,a\n../away/1.png,b\n{tmp_path}/away/2.png,c\n"
    assert "line 3: '../away/1.png' lies outside" in ask(make.refusal, table)
    found = ask(make.scanned, table, allow_outside=True)
    assert [(row["class_name"], row["content"]) for row in found.values() if not row["fate"]] == [
        ("a", make.png("img/12.png")),
        ("b", make.png("away/1.png")),
        ("c", make.png("away/2.png")),
    ]


def test_a_table_labels_an_archive(tmp_path):
    write(tmp_path, {"a.zip": make.zipped({path: make.png(path) for path in FILES}), "l.csv": CLEAN})
    assert make.placed(tmp_path / "a.zip", labels=tmp_path / "l.csv") == {f"a.zip:{k}": v for k, v in RIGHT.items()}


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("", {}, "has no rows"),
        ("file,label\n", {}, "has no rows"),
        (CLEAN.encode("utf-16"), {}, "Save it as UTF-8"),
        (make.zipped({"xl/workbook.xml": b""}), {}, "Save the table as CSV"),
        (CLEAN.replace('"', ""), {}, "line 3 has 3 cells"),
        (CLEAN.replace('b"', "b"), {}, "line 3 is not CSV"),
        ('file,label\n007,"a\n12,b"\n', {}, "line 2: 'a\\n12,b' has a line break"),
        ("file,label\nx.png,a\n", {}, "line 2: no file for 'x.png'"),
        ("file,cat,dog\n007,2,1\n", {}, "--label-column dog"),
        ("file,class,category\n007,0,1\n", {}, "--label-column category"),
        (CLEAN, {"label_column": "lable"}, "It has 'file', 'label'"),
        ("file,label,split\n007,a,a/b\n", {}, "line 2: 'a/b' cannot name a split"),
        ('file,label,x\n007,a,"1,234"\n', {"keep_columns": "x"}, "decimals or thousands"),
        ("file;label;x\n007;a;1.200\n", {"keep_columns": "x"}, "line 2: the mark in '1.200'"),
        ('// labels\n{"file": "007", "label": 1}', {}, "line 1 is not JSON"),
        ('[{"file": "007", "label": 1},\n{"file" 2}]', {}, "line 2 is not JSON"),
        ('[{"file": "007", "label": 1}, 2]', {}, "record 2 is not a JSON object"),
        ('{"file": "007", "label": {"a": 2}}', {}, "lists or objects in 'label'"),
        ('{"file": "007", "label": 1}\n{"file"', {}, "line 2 is not JSON"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(ask, table, options, message):
    assert message in ask(make.refusal, table, **options)


def test_classes_names_a_tables_numbers_from_0(tmp_path):
    source = class_folders(tmp_path / "in", {"img": 2})
    write(tmp_path, {"l.csv": "id,label\n000.png,2\n001.png,0\n", "three": "ant\nbee\ncow\n", "two": "ant\nbee\n"})
    build(source, tmp_path / "out", labels=tmp_path / "l.csv", classes=tmp_path / "three")
    assert Dataset.open(tmp_path / "out").classes == ["ant", "bee", "cow"]
    assert {r["key"]: r["label"] for r in records(tmp_path / "out")} == {"img/000.png": 2, "img/001.png": 0}
    with pytest.raises(ShardwrightError, match="has label 2, but there are names for 0 to 1 only"):
        build(source, tmp_path / "other", labels=tmp_path / "l.csv", classes=tmp_path / "two")
