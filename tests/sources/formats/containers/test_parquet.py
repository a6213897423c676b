from shardwright.format.tfrecord import encode_features
from support import sources as make
from support.sources import scanned, write

RGB, CIFAR, STL = make.noise(3), make.noise(3, 32, 32), make.noise(3, 96, 96)
PNG = make.png(RGB[0])


def test_parquet_columns(tmp_path):
    images = [
        {"bytes": PNG, "path": "../any.png"},
        {"bytes": None, "path": "1.png"},
        {"bytes": None, "path": "2.png"},
        None,
    ]
    columns = {"image": images, "fine": [1, -1, None, 0], "coarse": [0] * 4, "who": list("aabb"), "w": [0.5] * 4}
    write(tmp_path, {"test-0.parquet": make.parquet(columns, {"fine": ["z", "a"], "coarse": ["c"]}), "1.png": b"one"})
    source = tmp_path / "test-0.parquet"
    assert make.choices(source) == [{"label_column": "fine"}, {"label_column": "coarse"}]
    options = {"label_column": "fine", "group_column": "who", "keep_columns": "w,coarse"}
    assert make.opened(source, **options).classes == ["z", "a"]
    rows = list(scanned(source, **options).values())
    assert [(r["class_name"], r["group"], getattr(r["content"], "fate", r["content"])) for r in rows] == [
        ("1", "a", PNG),
        (None, "a", b"one"),
        (None, "b", "rejected"),
        ("0", "b", "rejected"),
    ]
    assert (rows[0]["given_split"], rows[0]["features"]) == ("test", encode_features({"coarse": 0, "w": 0.5}))
