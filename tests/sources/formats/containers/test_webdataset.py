from support import sources as make
from support.sources import left_out, placed, write


def test_webdataset_samples(tmp_path):
    members = {
        "v1.0/a.cls": b"3\n",
        "b.jpg": b"no label",
        "c.cls": b"1",
        "d.cls": b"cat",
        "d.jpg": b"d",
        "v1.0/a.left.jpg": b"a",
        "v1.0/a.json": b'{"kind": "owl"}',
    }
    source = write(tmp_path, {"w.tar": make.tarred(members)}) / "w.tar"
    assert placed(source) == {"w.tar:v1.0/a.left.jpg": (None, "3")}
    assert [reason.partition(":")[0] for _, reason in left_out(source).values()] == [
        "no label",
        "no picture in the sample",
        "no label",
    ]
    assert placed(source, label_column="kind") == {"w.tar:v1.0/a.left.jpg": (None, "owl")}
